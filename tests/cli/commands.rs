//! `check`, `forget`, `compact`, `stats`, `explain`, and the help.

use seenlog::{Push, Store};

use crate::support::{Sandbox, assert_same_lines, urls};

#[test]
fn check_prints_the_seen_or_the_new_lines_and_changes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.pipe("a\nb\n", "dedup s").succeeds();
    let before = sandbox.contents("s");
    assert_eq!(sandbox.pipe("c\n b\nc\nb\n", "check s").succeeds(), "b\nb\n");
    assert_eq!(sandbox.pipe("c\n b\nc\nb\n", "check s --new").succeeds(), "c\nc\n");
    sandbox.run("stats s").succeeds();
    sandbox.run("explain s c").succeeds();
    assert_eq!(sandbox.contents("s"), before);
}

#[test]
fn forgotten_lines_are_new_again_and_compact_frees_their_space() {
    let sandbox = Sandbox::new();
    sandbox.pipe(urls(0..50_000), "dedup s").succeeds();
    let full_bytes = sandbox.stats("s")["disk_bytes"].as_u64().unwrap();
    assert_eq!(sandbox.pipe(urls(10_000..60_000), "forget s").succeeds(), "");
    assert_eq!(sandbox.run("compact s").succeeds(), "");
    let stats = sandbox.stats("s");
    assert_eq!(stats["keys"], 10_000);
    assert!(stats["disk_bytes"].as_u64().unwrap() < full_bytes / 2, "{stats}");
    assert_same_lines(&sandbox.pipe(urls(0..50_000), "dedup s").succeeds(), &urls(10_000..50_000));
}

#[test]
fn stats_serves_programs_and_people() {
    let sandbox = Sandbox::new();
    sandbox.pipe(urls(0..1234), "dedup s --normalize --expire-after 30d --order lifo").succeeds();
    let stats = sandbox.stats("s");
    assert_eq!(stats["mode"], "exact");
    assert_eq!(stats["keys"], 1234);
    assert_eq!(stats["false_positive_rate"], 0.0);
    let files = sandbox
        .contents("s")
        .into_iter()
        .filter(|(path, _)| !path.ends_with("LOCK") && !path.ends_with(".gitignore"));
    assert_eq!(stats["disk_bytes"], files.map(|(_, bytes)| bytes.len()).sum::<usize>());
    assert_eq!(stats["normalize"]["sort_query"], false);
    assert_eq!(stats["expire_after_seconds"], 30.0 * 86_400.0);
    assert_eq!(stats["order"], "lifo");
    let text = sandbox.run("stats s").succeeds();
    assert!(["exact", "1,234", "KiB", "30d"].iter().all(|word| text.contains(word)), "{text}");
}

#[test]
fn explain_shows_key_digest_lanes_and_verdict() {
    let sandbox = Sandbox::new();
    sandbox.pipe("http://www.gbtai.com/radio369.htm\n", "dedup s --normalize").succeeds();
    let expected = "\
url        HTTP://www.gbtai.com:80/radio369.htm#top
normalize  standard
key        http://www.gbtai.com/radio369.htm
digest     60bcdf6463c051b373f0c5815f601ad3
lanes      1622990692 1673548211 1945159041 1600133843
verdict    seen
";
    assert_eq!(
        sandbox.run("explain s HTTP://www.gbtai.com:80/radio369.htm#top").succeeds(),
        expected
    );
    let unseen = sandbox.run("explain s a\x1b[2J").succeeds();
    assert!(unseen.contains(r"a\x1b[2J") && unseen.ends_with(" new\n"), "{unseen}");
}

#[test]
fn each_further_rule_is_kept_by_its_store_and_named_by_explain() {
    let list =
        ["", "#top", "#/in", ";jsessionid=1", "?gclid=1"].map(|end| format!("http://a/{end}\n"));
    for (rule, new, changed) in [
        ("keep-routes", &[0, 2, 3, 4][..], 2),
        ("strip-sessions", &[0, 4], 3),
        ("strip-tracking", &[0, 3], 4),
    ] {
        let sandbox = Sandbox::new();
        sandbox.run(&format!("dedup s --{rule}")).succeeds();
        let expected = String::from_iter(new.iter().map(|&index| &*list[index]));
        assert_eq!(sandbox.pipe(list.concat(), "dedup s").succeeds(), expected);
        assert_eq!(sandbox.stats("s")["normalize"][rule.replace('-', "_")], true);
        let explained = sandbox.run(&format!("explain s {}", list[changed])).succeeds();
        assert!(explained.contains(&format!("changed    by {rule}\n")), "{explained}");

        sandbox.run("dedup old --normalize").succeeds();
        sandbox.run(&format!("dedup old --{rule}")).exits(1, &[rule, "new store"]);
    }
}

#[test]
fn explain_tells_that_a_seen_url_is_still_queued_or_has_failed() {
    let sandbox = Sandbox::new();
    let store = Store::open(sandbox.path("s")).unwrap();
    store.push_many(&[Push::new("http://a/"), Push::new("http://b/").priority(-1)]).unwrap();
    store.park(store.lease().unwrap().unwrap(), "status 500").unwrap();
    store.close().unwrap();
    assert!(
        sandbox.run("explain s http://a/").succeeds().contains("failed as http://a/: status 500")
    );
    assert!(sandbox.run("explain s http://b/").succeeds().contains("pending as http://b/"));
}

#[test]
fn every_command_has_help_with_examples_and_is_completed() {
    let sandbox = Sandbox::new();
    let help = sandbox.run("--help").succeeds();
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = listed.map_while(|line| line.split_whitespace().next());
    let names: Vec<_> = names.filter(|name| *name != "help").collect();
    assert!(names.contains(&"dedup") && names.contains(&"completions"), "{help}");
    let scripts = ["bash", "zsh", "fish", "powershell"]
        .map(|shell| sandbox.run(&format!("completions {shell}")).succeeds());
    sandbox.run("man pages/man1").succeeds();
    let page = |name: &str| std::fs::read_to_string(sandbox.path(&format!("pages/man1/{name}.1")));
    for name in names {
        assert!(page("seenlog").unwrap().contains(&format!("seenlog\\-{name}(1)")), "{name}");
        let own_page = page(&format!("seenlog-{name}")).unwrap();
        let (_, examples) = own_page.split_once(".SH EXAMPLES\n.nf\n").unwrap();
        assert!(examples.contains(&format!("seenlog {name} ")), "{own_page}");
        let help = sandbox.run(&format!("{name} --help")).succeeds();
        let (_, examples) = help.split_once("Example").unwrap_or_else(|| panic!("{help}"));
        assert!(examples.contains(&format!("seenlog {name} ")), "{help}");
        assert!(scripts.iter().all(|script| script.contains(name)), "{name}");
    }
}

#[test]
fn the_version_is_the_crates() {
    let expected = format!("seenlog {}\n", env!("CARGO_PKG_VERSION"));
    assert_eq!(Sandbox::new().run("--version").succeeds(), expected);
}
