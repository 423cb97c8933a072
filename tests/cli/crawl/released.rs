//! Crawls that format 2 left unfinished. See tests/fixtures/README.md.

use std::fs;
use std::path::{Path, PathBuf};

use super::support::*;

const PAGES: usize = 20;
const DONE: [usize; 5] = [0, 1, 2, 3, 5];
const PARKED: usize = 4;
/// It is in the output and the archive, and the store has it as out.
const UNRECORDED: usize = 6;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-2").join(name)
}

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        if entry.path().is_dir() {
            copy(&entry.path(), &to.join(entry.file_name()));
        } else {
            fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
        }
    }
}

/// The site is its own proxy, so that its URLs need no port.
fn site() -> Site {
    Site::start(|request| {
        let Ok(page) = name_of(request).parse::<usize>() else { return missing() };
        let children = [2 * page + 1, 2 * page + 2].into_iter().filter(|&child| child < PAGES);
        let children: String = children.map(|child| format!("/{child} ")).collect();
        links(&format!("{children} /0 http://other.test/"))
    })
}

fn name_of(request: &Request) -> &str {
    request.path.rsplit('/').next().unwrap()
}

fn sorted_pages<'a>(urls: impl Iterator<Item = &'a str>) -> Vec<usize> {
    let page = |url: &str| url.trim_start_matches("http://site.test")[1..].parse().expect(url);
    let mut pages: Vec<_> = urls.map(page).collect();
    pages.sort_unstable();
    pages
}

#[track_caller]
fn assert_saved_once(sandbox: &Sandbox, pages: &[usize]) {
    let lines = parse(&sandbox.read("pages.jsonl"));
    assert_eq!(sorted_pages(lines.iter().map(|line| line["url"].as_str().unwrap())), pages);
    // The leaves are all alike.
    let records = ["response", "revisit"].map(|kind| of_type(read_archive(sandbox, "pages"), kind));
    assert_eq!(
        sorted_pages(records.iter().flatten().map(|record| &*record.fields["WARC-Target-URI"])),
        pages
    );
}

/// `seeds` may be empty, since the store knows the crawl's scope.
fn resume(name: &str, store: &str, seeds: &str) {
    let (sandbox, site) = (Sandbox::new(), site());
    copy(&fixture(name), &sandbox.path(""));
    assert_saved_once(&sandbox, &[&DONE[..], &[UNRECORDED]].concat());
    let crawl = || {
        let args = format!("crawl {store} {seeds} --warc pages --output pages.jsonl --delay 0");
        let mut command = on_loopback(sandbox.command(&args));
        Ran(command.env("ALL_PROXY", site.url("")).output().unwrap())
    };

    crawl().exits(1, &["1 entry is parked"]);
    let behind_parked = [PARKED, 9, 10, 19];
    let reached: Vec<_> = (0..PAGES).filter(|page| !behind_parked.contains(page)).collect();
    assert_saved_once(&sandbox, &reached);

    sandbox.run(&format!("retry {store}")).exits(0, &[]);
    crawl().exits(0, &["nothing is left"]);
    assert_saved_once(&sandbox, &(0..PAGES).collect::<Vec<_>>());

    assert_eq!(assert_indexed(&sandbox, "pages"), read_archive(&sandbox, "pages").len());

    let requests = site.requests();
    assert!(requests.iter().all(|request| request.head.contains("host: site.test")));
    let mut fetched: Vec<usize> = requests.iter().flat_map(|it| name_of(it).parse()).collect();
    fetched.sort_unstable();
    assert_eq!(fetched, (0..PAGES).filter(|page| !DONE.contains(page)).collect::<Vec<_>>());
}

#[test]
fn a_killed_crawl_ends_with_every_page_once() {
    resume("crawl", "s", "http://site.test/0");
    resume("crawl", "s", "");
}

#[cfg(feature = "server-tests")]
#[test]
fn a_killed_crawl_on_a_fleet_ends_with_every_page_once() {
    use super::sharing::server::{Server, load};

    let server = Server::start(&[]);
    load(&fixture("crawl-fleet/s.redis"), std::slice::from_ref(&server));
    resume("crawl-fleet", &server.address(), "");
}
