//! Four `seenlog work --shared` on one folder, each with its own output file.

use std::collections::BTreeSet;
use std::io::{self, BufRead, Write};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use seenlog::{Options, Store};
use serde_json::{Value, json};

const PAGES: usize = 8000;
const PROCESSES: usize = 4;
const KILLS: usize = 12;

fn url(page: usize) -> String {
    format!("http://host{}.example/{page}", page % 50)
}

/// The worker. The pages form a tree, so a link that is lost loses a page.
pub fn answer_pages() {
    for line in io::stdin().lock().lines().map_while(Result::ok) {
        let entry: Value = serde_json::from_str(&line).unwrap();
        let page: usize =
            entry["url"].as_str().unwrap().rsplit('/').next().unwrap().parse().unwrap();
        let links = Vec::from_iter((3 * page + 1..=3 * page + 3).filter(|&it| it < PAGES).map(url));
        thread::sleep(Duration::from_millis(2));
        // The reader is gone if it was killed.
        let _ = writeln!(io::stdout(), "{}", json!({"links": links, "output": page}));
    }
}

pub fn kill_in_turn() {
    let folder = tempfile::tempdir().unwrap();
    let (store, seeds) = (folder.path().join("crawl.seen"), folder.path().join("seeds.txt"));
    fs::write(&seeds, url(0)).unwrap();
    Store::open(&store).unwrap();
    let output = |process: usize| folder.path().join(format!("{process}.jsonl"));
    let start = |process: usize| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_seenlog"));
        command.env(crate::ROLE, "json-worker").arg("work").arg(&store).arg("--seeds").arg(&seeds);
        command.args(["--shared", "--json", "-j", "2", "--output"]).arg(output(process));
        command.arg("--").arg(env::current_exe().unwrap()).stderr(Stdio::piped()).spawn().unwrap()
    };
    let stats = || Options::new().read_only(true).shared(true).open(&store)?.stats();
    let writer_among = |children: &[Child]| {
        let pid = fs::read_to_string(store.join("LOCK")).unwrap_or_default();
        children.iter().position(|child| pid.trim() == child.id().to_string())
    };

    let mut children = Vec::from_iter((0..PROCESSES).map(start));
    let deadline = Instant::now() + Duration::from_secs(300);
    for kill in 1..=KILLS {
        while stats().unwrap().done < (kill * PAGES / (KILLS + 2)) as u64 {
            assert!(Instant::now() < deadline, "the crawl has stalled");
            thread::sleep(Duration::from_millis(10));
        }
        // Every other kill is of the writer.
        let victim =
            writer_among(&children).filter(|_| kill % 2 == 0).unwrap_or(kill / 2 % PROCESSES);
        children[victim].kill().unwrap();
        children[victim].wait().unwrap();
        children[victim] = start(victim);
    }
    for child in children {
        let ended = child.wait_with_output().unwrap();
        assert!(ended.status.success(), "{}", String::from_utf8_lossy(&ended.stderr));
    }

    let text: String =
        (0..PROCESSES).map(|process| fs::read_to_string(output(process)).unwrap()).collect();
    let pages = Vec::from_iter(text.lines().map(|line| line.parse::<usize>().unwrap()));
    assert!(BTreeSet::from_iter(pages.iter().copied()).into_iter().eq(0..PAGES));
    let (stats, repeats) = (stats().unwrap(), pages.len() - PAGES);
    assert_eq!((stats.done, stats.pending, stats.failed), (PAGES as u64, 0, 0));
    assert_eq!(repeats, 0, "pages were saved twice");
    assert!(seenlog::verify(&store).unwrap().damage.is_empty());
    println!("{PAGES} pages through {KILLS} kills, each saved once");
}
