//! `export` and `import`. tests/contract has what they carry.

use std::time::{Duration, SystemTime};

use seenlog::{Completion, Store};

use crate::support::*;

fn sorted_lines(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_unstable();
    lines
}

fn crawled() -> (Sandbox, String) {
    let sandbox = Sandbox::new();
    sandbox.pipe(urls(0..3) + "https://me:secret@example.com/\n", "push s").succeeds();
    sandbox.pipe(urls(3..5), "dedup s").succeeds();
    let lines = sandbox.run("export s").succeeds();
    (sandbox, lines)
}

#[test]
fn a_file_is_private_keeps_passwords_and_is_compressed_as_its_name_says() {
    let (sandbox, lines) = crawled();
    assert!(lines.contains("me:secret@"));
    for (name, start) in [("a.jsonl", &b"{"[..]), ("a.gz", b"\x1f\x8b"), ("a.zst", b"\x28\xb5")] {
        sandbox.pipe(urls(9..10), "push older").succeeds();
        sandbox.run(&format!("export older {name}")).succeeds();
        sandbox.run(&format!("export s {name}")).succeeds();
        assert!(std::fs::read(sandbox.path(name)).unwrap().starts_with(start));
        #[cfg(unix)]
        assert_eq!(
            std::os::unix::fs::MetadataExt::mode(&sandbox.path(name).metadata().unwrap()) & 0o77,
            0
        );
        sandbox.run(&format!("import {name}.seen {name}")).succeeds();
        let again = sandbox.run(&format!("export {name}.seen")).succeeds();
        assert_eq!(sorted_lines(&again), sorted_lines(&lines));
        assert!(!sandbox.path(&format!("{name}.seen/seenlog-import.tmp")).exists());
    }
    sandbox.pipe(format!("\u{feff}{}\r\n", lines.replace('\n', "\r\n\r\n")), "import t").succeeds();
    assert_eq!(sorted_lines(&sandbox.run("export t").succeeds()), sorted_lines(&lines));
}

#[test]
fn no_file_but_an_export_is_replaced() {
    let (sandbox, _) = crawled();
    sandbox.write("s.jsonl", "{\"url\":\"https://example.com/\"}\n");
    let before = (sandbox.contents("."), sandbox.contents("s"));
    for name in ["s.jsonl", "s/MANIFEST"] {
        sandbox.run(&format!("export s {name}")).exits(2, &["is no export"]);
    }
    assert!((sandbox.contents("."), sandbox.contents("s")) == before);
}

#[test]
fn an_export_that_is_cut_anywhere_is_refused_as_such_and_leaves_nothing() {
    let (sandbox, lines) = crawled();
    let options = seenlog::Options::new().memory(1 << 20);
    // The first few lines, and the last few, have every kind of place to stop at.
    for end in (1..lines.len() - 1).filter(|&end| end < 400 || end > lines.len() - 120) {
        let error = options.import(sandbox.path("t"), &lines.as_bytes()[..end]).unwrap_err();
        assert!(error.to_string().contains("cut short"), "at {end}: {error}");
        assert!(!sandbox.path("t").exists());
    }
    let before = sandbox.contents("s");
    sandbox.pipe(&lines[..500], "import s").exits(1, &["standard input", "cut short"]);
    sandbox.run("export s a.gz").succeeds();
    let packed = std::fs::read(sandbox.path("a.gz")).unwrap();
    sandbox.pipe(&packed[..packed.len() - 4], "import s").exits(1, &["cut short"]);
    assert!(sandbox.contents("s") == before);
}

#[test]
fn a_fault_in_the_lines_is_named() {
    let (sandbox, lines) = crawled();
    let without_a_key: String =
        lines.split_inclusive('\n').enumerate().filter(|it| it.0 != 3).map(|it| it.1).collect();
    for (input, words) in [
        (String::new(), "it is empty"),
        (urls(0..2), "does not start with"),
        (lines.replace('\n', "\r"), "end in CR alone"),
        (without_a_key, "before its last, which counts"),
        (lines.repeat(2), "follows the end"),
        (lines.replacen(r#""version":1"#, r#""version":2,"news":1"#, 1), "upgrade seenlog"),
        (lines.replacen(r#""digest":""#, r#""digest":"0"#, 1), "line 3: expected 32 hexadecimal"),
        (lines.replacen(r#""list""#, r#""lsit""#, 1), "unknown field `lsit`"),
        (lines.replacen(r#""turn":1"#, r#""turn":0"#, 1), "its turn or its id"),
    ] {
        sandbox.pipe(input, "import t").exits(1, &[words]);
        assert!(!sandbox.path("t").exists());
    }
    sandbox.run("import t missing").exits(1, &["missing", "check the path"]);
    sandbox.pipe("", "dedup other").succeeds();
    sandbox.pipe(&lines, "import other").exits(1, &["the export was created with normalize"]);
}

#[test]
fn a_trap_stays_held_and_its_text_stays_known() {
    let (sandbox, text) = (Sandbox::new(), "No events are planned for this month");
    let store = Store::open(sandbox.path("s")).unwrap();
    store.push("https://example.com/calendar/0").unwrap();
    for (lease, month) in std::iter::from_fn(|| store.lease().unwrap()).zip(1..) {
        let next = [format!("https://example.com/calendar/{month}")];
        store.complete_with(lease, Completion::new().links(&next).text(text)).unwrap();
    }
    let lines = sandbox.run("export s").succeeds();
    sandbox.pipe("https://example.org/\n", "push used --no-normalize").succeeds();
    for name in ["new", "used"] {
        sandbox.pipe(&lines, &format!("import {name}")).succeeds();
        let copy = Store::open(sandbox.path(name)).unwrap();
        let source = Store::open_read_only(sandbox.path("s")).unwrap();
        assert_eq!(copy.patterns().unwrap(), source.patterns().unwrap());
        assert_eq!(copy.stats().unwrap().held, 1);
        assert!(seenlog::verify(sandbox.path(name)).unwrap().is_sound());
        if name == "new" {
            assert_eq!(sorted_lines(&sandbox.run("export new").succeeds()), sorted_lines(&lines));
        }
        copy.push("https://example.com/other").unwrap();
        let page = copy.complete_page(copy.lease().unwrap().unwrap(), Completion::new().text(text));
        assert_eq!(page.unwrap().has_new_text, Some(false));
    }
}

#[test]
fn bitmaps_come_through_bit_for_bit() {
    let sandbox = Sandbox::new();
    sandbox.pipe(urls(0..900), "dedup s --mode bitmap --capacity 20000").succeeds();
    let lines = sandbox.run("export s").succeeds();
    sandbox.pipe(&lines, "import t").succeeds();
    assert_same_lines(&sandbox.run("export t").succeeds(), &lines);
    assert_same_lines(&sandbox.pipe(urls(0..1000), "dedup t").succeeds(), &urls(900..1000));
}

#[test]
fn a_key_expires_when_it_would_have() {
    let sandbox = Sandbox::new();
    sandbox.pipe("old\n", "dedup s --expire-after 1h").succeeds();
    let lines = sandbox.run("export s").succeeds();
    let key: serde_json::Value = serde_json::from_str(lines.lines().nth(1).unwrap()).unwrap();
    let seen_ms = key["key"]["seen_ms"].as_u64().unwrap();
    assert!(
        (SystemTime::UNIX_EPOCH + Duration::from_millis(seen_ms)).elapsed().unwrap().as_secs()
            < 600
    );
    for (store, age_ms, seen) in [("t", 1_800_000, "old\n"), ("u", 3_600_001, "")] {
        let older = lines.replace(&seen_ms.to_string(), &(seen_ms - age_ms).to_string());
        sandbox.pipe(&older, &format!("import {store}")).succeeds();
        assert_eq!(sandbox.pipe("old\n", &format!("check {store}")).succeeds(), seen);
        assert_eq!(sandbox.run(&format!("export {store}")).succeeds() == older, !seen.is_empty());
    }
}
