//! No saved page is destroyed, whatever becomes of the store or of its files.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use rustix::process::Signal;
use seenlog::Store;

use super::support::*;

#[cfg(feature = "server-tests")]
#[allow(dead_code, clippy::duplicate_mod)]
#[path = "../../place/server.rs"]
mod server;

const PAGES: usize = 120;
const EARLY_PAGES: usize = 30;

/// A tree of pages, and a folder to crawl it into.
struct Scene {
    sandbox: Sandbox,
    site: Site,
    /// The site stalls once it has served this many pages.
    allowance: Arc<AtomicUsize>,
    flags: String,
}

impl Scene {
    fn new(flags: &str) -> Self {
        let (allowance, served) = (Arc::new(AtomicUsize::new(0)), AtomicUsize::new(0));
        let allowed = allowance.clone();
        let site = Site::start(move |request| {
            let Ok(page) = request.path[1..].parse::<usize>() else { return missing() };
            let number = served.fetch_add(1, SeqCst);
            wait_for(|| (number < allowed.load(SeqCst)).then_some(()));
            let children = (page * 5 + 1..=page * 5 + 5).filter(|&child| child < PAGES);
            links(&children.map(|child| format!("/{child} ")).collect::<String>())
        });
        Self { sandbox: Sandbox::new(), site, allowance, flags: flags.into() }
    }

    fn line(&self, store: &str) -> String {
        let (seed, flags) = (self.site.url("/0"), &self.flags);
        format!("crawl {store} {seed} --delay 0 --per-host 4 --warc w --output out {flags}")
    }

    fn start(&self, store: &str) -> Running {
        Running::start(&mut on_loopback(self.sandbox.command(&self.line(store))))
    }

    /// A crawl that has saved its early pages, and waits for the next.
    fn begin(&self, store: &str) -> Running {
        self.allowance.store(EARLY_PAGES, SeqCst);
        let running = self.start(store);
        let lines = || fs::read_to_string(self.sandbox.path("out")).unwrap_or_default();
        wait_for(|| (lines().lines().count() == EARLY_PAGES).then_some(()));
        wait_for(|| (self.sandbox.stats(store)["done"] == EARLY_PAGES).then_some(()));
        running
    }

    fn let_end(&self, running: Running) -> Ran {
        self.allowance.store(usize::MAX, SeqCst);
        running.ended()
    }

    fn run(&self, store: &str) -> Ran {
        self.let_end(self.start(store))
    }

    /// The files of a folder whose names hold this text.
    fn files(&self, folder: &str, text: &str) -> Vec<PathBuf> {
        let has_text = |path: &PathBuf| path.file_name().unwrap().to_str().unwrap().contains(text);
        self.sandbox.contents(folder).into_keys().filter(has_text).collect()
    }

    fn archives(&self) -> Vec<PathBuf> {
        let mut files = self.files("w", ".warc.gz");
        files.retain(|path| path.extension().unwrap() == "gz");
        files
    }

    fn archived(&self) -> Vec<String> {
        self.archives().iter().flat_map(responses).collect()
    }

    fn listed(&self) -> Vec<String> {
        let lines = parse(&self.sandbox.read("out"));
        lines.iter().map(|line| line["url"].as_str().unwrap().into()).collect()
    }

    #[track_caller]
    fn assert_each_once(&self, mut urls: Vec<String>) {
        let mut all: Vec<_> = (0..PAGES).map(|page| self.site.url(&format!("/{page}"))).collect();
        all.sort();
        urls.sort();
        assert_same_lines(&urls.join("\n"), &all.join("\n"));
    }

    #[track_caller]
    fn assert_whole_and_tidy(&self) {
        self.assert_each_once(self.listed());
        self.assert_each_once(self.archived());
        assert_eq!(self.files("", ""), [self.sandbox.path("out")]);
        let indexes = assert_indexed(&self.sandbox, "w");
        assert_eq!(self.files("w", "").len(), 2 * indexes + self.files("w", "-bodies").len());
    }
}

/// The URLs of the response records in a file, all of whose gzip members must be whole.
fn responses(path: impl AsRef<Path>) -> Vec<String> {
    let mut text = String::new();
    flate2::read::MultiGzDecoder::new(fs::File::open(path).unwrap())
        .read_to_string(&mut text)
        .unwrap();
    let records = text.split("WARC/1.1\r\n").filter(|record| record.contains("Type: response"));
    let target = |record: &str| {
        record.lines().find_map(|line| line.strip_prefix("WARC-Target-URI: ")).unwrap().to_owned()
    };
    records.map(target).filter(|url| !url.ends_with("/robots.txt")).collect()
}

fn empty(path: &Path) {
    fs::File::create(path).unwrap();
}

/// Runs a test on a folder, as a client of another process's folder, and on a fleet.
fn on_each_store(test: impl Fn(&Scene, &str)) {
    test(&Scene::new(""), "s");

    let scene = Scene::new("--shared");
    let options = seenlog::Options::new().normalize(Default::default());
    let _writer = options.open(scene.sandbox.path("s")).unwrap();
    test(&scene, "s");

    #[cfg(feature = "server-tests")]
    {
        let server = server::Server::start(&[]);
        test(&Scene::new(""), &server.address());
    }
}

/// Resumes a store that knows only the early pages, after another has saved them all.
fn assert_later_pages_are_kept(scene: &Scene, older: &str) {
    let (lines, archive) = (scene.sandbox.read("out"), scene.archived());
    scene.run(older).exits(0, &["out.kept-", ".warc.gz.kept-"]);
    scene.assert_each_once(scene.listed());
    scene.assert_each_once(scene.archived());
    let kept = fs::read_to_string(&scene.files("", ".kept-")[0]).unwrap();
    assert!(kept.lines().eq(lines.lines().skip(EARLY_PAGES)));
    assert_eq!(responses(&scene.files("w", ".kept-")[0]), archive[EARLY_PAGES..]);
}

#[test]
fn a_resumed_backup_or_merged_store_keeps_the_later_pages() {
    for copy in ["backup s older", "merge older s"] {
        let scene = Scene::new("");
        let running = scene.begin("s");
        scene.sandbox.run(copy).exits(0, &[]);
        scene.let_end(running).exits(0, &[]);
        assert_later_pages_are_kept(&scene, "older");
    }
}

#[cfg(feature = "server-tests")]
#[test]
fn the_old_folder_keeps_the_pages_that_a_fleet_saved() {
    let (scene, server) = (Scene::new(""), server::Server::start(&[]));
    drop(scene.begin("s"));
    scene.sandbox.run(&format!("merge {} s", server.address())).exits(0, &[]);
    scene.run(&server.address()).exits(0, &[]);
    assert_later_pages_are_kept(&scene, "s");
}

#[test]
fn a_deleted_or_moved_archive_is_put_back_and_stops_the_run() {
    on_each_store(|scene, store| {
        let running = scene.begin(store);
        fs::remove_file(&scene.archives()[0]).unwrap();
        scene.let_end(running).exits(1, &["deleted or moved", "put back"]);
        assert_eq!(scene.archived().len(), EARLY_PAGES);
        scene.run(store).exits(0, &[]);
        scene.assert_whole_and_tidy();
    });
}

#[test]
fn both_files_are_put_back_and_so_is_their_folder() {
    let scene = Scene::new("");
    let running = scene.begin("s");
    fs::rename(scene.sandbox.path("w"), scene.sandbox.path("moved")).unwrap();
    fs::remove_file(scene.sandbox.path("out")).unwrap();
    scene.let_end(running).exits(1, &["out: it was deleted", ".warc.gz: it was deleted"]);
    scene.run("s").exits(0, &[]);
    scene.assert_whole_and_tidy();
}

#[test]
fn emptied_files_stop_the_run_and_the_next_fetches_their_pages_again() {
    on_each_store(|scene, store| {
        let running = scene.begin(store);
        empty(&scene.sandbox.path("out"));
        empty(&scene.archives()[0]);
        scene.let_end(running).exits(1, &["cut short", "run again"]);
        assert_eq!(scene.sandbox.read("out"), "");
        scene.run(store).exits(0, &["30 of its pages are pending again"]);
        scene.assert_whole_and_tidy();
    });
}

#[test]
fn the_pages_of_an_earlier_run_are_fetched_again_too() {
    let mut scene = Scene::new("--max-pages 10");
    scene.run("s").exits(0, &[]);
    scene.flags.clear();
    empty(&scene.sandbox.path("out"));
    scene.run("s").exits(0, &["10 of its pages are pending again"]);
    scene.assert_each_once(scene.listed());
}

#[test]
fn an_archive_that_went_missing_after_a_kill_is_refused_until_it_is_given_up() {
    on_each_store(|scene, store| {
        drop(scene.begin(store));
        let archive = scene.archives().remove(0);
        fs::remove_file(&archive).unwrap();
        scene.run(store).exits(1, &["missing", "put an empty file in its place"]);
        empty(&archive);
        scene.run(store).exits(0, &["pending again"]);
        scene.assert_each_once(scene.archived());
    });
}

#[test]
fn a_client_too_misses_an_archive_whose_folder_has_gone() {
    let scene = Scene::new("--shared");
    drop(scene.begin("s"));
    fs::remove_dir_all(scene.sandbox.path("w")).unwrap();
    let _writer = Store::open(scene.sandbox.path("s")).unwrap();
    scene.run("s").exits(1, &["missing"]);
}

#[test]
fn a_full_archive_may_be_moved_away_before_the_next_page_is_saved() {
    for signal in [Some(Signal::KILL), None] {
        let scene = Scene::new("--warc-size 1");
        let running = scene.begin("s");
        signal.into_iter().for_each(|signal| running.signal(signal));
        let mut moved = scene.archived();
        scene.archives().iter().for_each(|path| fs::remove_file(path).unwrap());
        scene.let_end(running);
        scene.run("s").exits(0, &[]);
        moved.extend(scene.archived());
        scene.assert_each_once(moved);
    }
}

#[test]
fn a_write_that_fails_leaves_whole_records() {
    let (sandbox, noise) = (Sandbox::new(), (0..100_000).map(|_| fastrand::u8(..)));
    let noise: Vec<u8> = noise.collect();
    let site = Site::start(move |request| match &*request.path {
        "/" => links("1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25"),
        "/robots.txt" => missing(),
        path => reply(200, &[], [path.as_bytes(), &noise].concat()),
    });
    let line = format!("crawl s {} --delay 0 --warc w", site.url("/"));
    // A shell counts in blocks of 512 or 1,024 bytes.
    let limited = on_loopback(sandbox.command_after("ulimit -f 2200", &line)).output();
    Ran(limited.unwrap()).exits(1, &[".warc.gz", "ulimit -f"]);
    let saved = || of_type(read_archive(&sandbox, "w"), "response").len();
    assert_eq!(sandbox.stats("s")["done"], saved());
    Ran(on_loopback(sandbox.command(&line)).output().unwrap()).exits(0, &[]);
    assert_eq!(saved(), 26);
}

#[test]
fn what_kills_left_of_finished_archives_is_swept_up() {
    let scene = Scene::new("--warc-size 1k");
    fs::create_dir(scene.sandbox.path("w")).unwrap();
    let folder = scene.sandbox.path("w").canonicalize().unwrap();
    let name = |number: usize| format!("seenlog-20260101000000000000-{number:08x}.warc.gz");
    let store = seenlog::Options::new().durability(seenlog::Durability::Process);
    let store = store.open(scene.sandbox.path("s")).unwrap();
    let set = |kind: &str, number, value: &str| {
        store.set_value(&format!("{kind}:{}", name(number)), value.as_bytes()).unwrap();
    };
    // The file was never made, was half forgotten, was removed for being empty, or was full.
    for number in (0..4 * 682).step_by(4) {
        set("warc", number, folder.to_str().unwrap());
        set("output", number + 1, "700 0123456789abcdef open");
        for (number, length) in [(number + 2, 0), (number + 3, 2000)] {
            set("warc", number, folder.to_str().unwrap());
            set("output", number, &format!("{length} 0123456789abcdef open"));
        }
    }
    (5000..5004).for_each(|number| set("warc", number, "/elsewhere"));
    assert_eq!(store.values("").count(), 4096);
    store.close().unwrap();
    empty(&folder.join(name(6000)));

    scene.run("s").exits(0, &[]);
    scene.assert_whole_and_tidy();
    let values = Store::open(scene.sandbox.path("s"))
        .unwrap()
        .values("")
        .map(Result::unwrap)
        .collect::<Vec<_>>();
    assert!(values.iter().all(|(name, _)| !name.contains(".warc.gz")));
}
