//! `patterns`, and what patterns add to the other commands.

use seenlog::{Completion, Store};
use serde_json::json;

use crate::steering::objects;
use crate::support::*;

const TRAP: &str = "shop.test/calendar?day";

/// A store whose crawl has ended at a calendar.
fn crawled() -> Sandbox {
    let sandbox = Sandbox::new();
    let store = seenlog::Options::new().durability(seenlog::Durability::Process);
    let store = store.open(sandbox.path("s")).unwrap();
    store.push("http://me:secret@shop.test/").unwrap();
    for day in 0.. {
        let Some(lease) = store.lease_blocking().unwrap() else { break };
        let links = [format!("http://shop.test/calendar?day={day}")];
        store.complete_with(lease, Completion::new().links(&links).text("No events")).unwrap();
    }
    sandbox
}

#[test]
fn a_trap_is_shown_with_the_line_that_blocks_it_and_can_be_steered() {
    let sandbox = crawled();
    let expected = json!({
        "pattern": TRAP, "host": "shop.test", "done": 1000, "new": 0, "pending": 1, "held": 1,
        "yield": 0.0, "example": "http://shop.test/calendar?day=0", "block": format!("pattern:{TRAP}"),
        "blocked": false, "cap": null, "first": false, "released": false,
    });
    assert_eq!(objects(&sandbox, "patterns s SHOP.test")[0], expected);
    let table = sandbox.run("patterns s").succeeds();
    assert!(table.contains(&format!("seenlog rules s --block 'pattern:{TRAP}'")), "{table}");
    assert!(!(table + &sandbox.run("patterns s --json").succeeds()).contains("secret"));
    assert!(sandbox.run("top s --interval 0").succeeds().contains(TRAP));
    let explained = sandbox.run("explain s http://shop.test/calendar?day=1000").succeeds();
    assert!(explained.contains(&format!("its pattern {TRAP} has 1 of 1 held")), "{explained}");
    if cfg!(unix) {
        sandbox.run("work s -- true").exits(0, &[TRAP, "is held as a trap", "--release"]);
    }

    for (flags, field, value, held) in [
        ("--release".to_owned(), "released", json!(true), 0),
        ("--reset".into(), "released", json!(false), 1),
        ("shop.test --release".into(), "released", json!(true), 0),
        (format!("{TRAP} --cap 10"), "cap", json!(10), 1),
        (format!("{TRAP} --reset --first"), "first", json!(true), 0),
        (format!("{TRAP} --block"), "blocked", json!(true), 0),
        (format!("{TRAP} --reset"), "blocked", json!(false), 1),
    ] {
        assert_eq!(objects(&sandbox, &format!("patterns s {flags}"))[0][field], value, "{flags}");
        assert_eq!(sandbox.stats("s")["held"], held, "{flags}");
    }
    sandbox.run("patterns s shop.test --cap 1").exits(2, &["one pattern"]);
    sandbox.run("patterns s shop.test/calendar --release").exits(1, &["no host or pattern"]);
    sandbox.run("patterns s other.test").exits(1, &["no host or pattern"]);
}

#[test]
fn patterns_go_with_a_backup_a_repair_and_a_merge_and_through_a_writer() {
    let sandbox = crawled();
    let expected = objects(&sandbox, "patterns s");
    sandbox.run("compact s").succeeds();
    for (command, copy) in [("backup s b", "b"), ("repair s --into r", "r"), ("merge m s", "m")] {
        sandbox.run(command).succeeds();
        assert_eq!(objects(&sandbox, &format!("patterns {copy}")), expected, "{command}");
        sandbox.run(&format!("verify {copy}")).succeeds();
    }
    if cfg!(unix) {
        let writer = Store::open(sandbox.path("s")).unwrap();
        assert!(writer.lease().unwrap().is_none());
        sandbox.run("patterns s --release").succeeds();
        assert!(writer.lease().unwrap().is_some());
    }
}

#[test]
fn a_repair_founds_a_lost_pattern_again_from_its_entries() {
    let sandbox = crawled();
    sandbox.run("compact s").succeeds();
    let is_catalog =
        |(path, _): &(std::path::PathBuf, _)| path.extension().is_some_and(|it| it == "catalog");
    let (path, bytes) = sandbox.contents("s").into_iter().find(is_catalog).unwrap();
    std::fs::write(sandbox.path("s").join(path.file_name().unwrap()), vec![0; bytes.len()])
        .unwrap();
    assert_eq!(sandbox.run("verify s").0.status.code(), Some(4));
    sandbox.run("repair s --into r");
    sandbox.run("verify r").succeeds();
    let found = &objects(&sandbox, "patterns r")[0];
    assert_eq!(
        [&found["pattern"], &found["pending"], &found["held"]],
        [&json!(TRAP), &json!(1), &json!(0)]
    );
}
