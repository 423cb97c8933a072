//! `seenlog work --json`, with shell scripts as its workers, and `--output`.

use std::fs;

use rustix::process::Signal;
use seenlog::{Push, Store};
use serde_json::{Value, json};

use crate::support::*;
use crate::work::{listed, pushed, wait_for_lines, work};

/// A worker that runs `step` for each request, which is in `$line`, with its URL in `$url`.
fn worker(step: &str) -> String {
    format!(r#"while read -r line; do url=${{line#*:\"}}; url=${{url%%\"*}}; {step}; done"#)
}

fn run(sandbox: &Sandbox, flags: &str, script: &str) -> Ran {
    Ran(work(sandbox, &format!("--json {flags}"), script).output().unwrap())
}

/// Answers with the file that is named after the end of the URL, or with `{}`.
const FROM_FILES: &str =
    r#"printf '%s\n' "$line" >> log; cat "answer-${url##*/}" 2>/dev/null || echo {}"#;
const ECHO_URL: &str = r#"echo "{\"output\": \"$url\"}""#;

fn answer(sandbox: &Sandbox, page: &str, answer: Value) {
    sandbox.write(&format!("answer-{page}"), format!("{answer}\n"));
}

fn requests(sandbox: &Sandbox) -> Vec<Value> {
    sandbox.read("log").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn links_are_resolved_and_carry_depth_priority_and_payload() {
    let sandbox = pushed("http://h/dir/a");
    let urgent = json!({"url": "/c", "priority": 5, "payload": {"k": [1]}});
    answer(&sandbox, "a", json!({"links": ["b", urgent, "a"], "output": {"é": 1}}));
    answer(&sandbox, "b", json!({"links": ["../d"], "base": "//other/x/y/", "output": null}));
    assert_eq!(run(&sandbox, "", &worker(FROM_FILES)).succeeds(), "{\"é\":1}\n");
    let seen = requests(&sandbox);
    let seen = Vec::from_iter(
        seen.iter().map(|asked| json!([asked["url"], asked["depth"], asked["payload"]])),
    );
    assert_eq!(seen[0], json!(["http://h/dir/a", 0, null]));
    assert_eq!(seen[1], json!(["http://h/c", 1, {"k": [1]}]));
    assert_eq!(
        seen[2..],
        [json!(["http://h/dir/b", 1, null]), json!(["http://other/x/d", 2, null])]
    );
}

#[test]
fn a_result_and_refused_links_go_to_the_history() {
    let sandbox = pushed("http://h/a");
    let refused = json!([{"url": "/ad", "reason": "an advert"}, {"url": "a", "reason": "seen"}]);
    answer(
        &sandbox,
        "a",
        json!({"result": {"status": 200}, "refused": refused, "links": ["b", "c"]}),
    );
    answer(&sandbox, "b", json!({"result": "x".repeat(5000)}));
    answer(&sandbox, "c", json!({"refused": ["d"]}));
    run(&sandbox, "--attempts 1", &worker(FROM_FILES)).exits(1, &["`result` is over", "no reason"]);
    let status = |page: &str| -> Value {
        let line = sandbox.run(&format!("explain s http://h/{page} --json")).succeeds();
        serde_json::from_str(&line).unwrap()
    };
    assert_eq!(status("a")["result"], json!({"status": 200}));
    let shown = ["state", "reason", "via"].map(|name| status("ad")[name].clone());
    assert_eq!(shown, ["refused", "an advert", "http://h/a"]);
}

#[test]
fn a_pages_text_goes_to_its_pattern() {
    let sandbox = pushed("http://h/p/1\nhttp://h/p/2\nhttp://h/p/3");
    for (page, text) in
        [("1", "Apples are ripe"), ("2", "Apples are ripe"), ("3", "Plums come later")]
    {
        answer(&sandbox, page, json!({"text": text}));
    }
    run(&sandbox, "", &worker(FROM_FILES)).succeeds();
    let patterns = Store::open(sandbox.path("s")).unwrap().patterns().unwrap();
    assert_eq!(patterns.iter().map(|pattern| pattern.new).sum::<u64>(), 2);
}

#[test]
fn payloads_of_other_programs_arrive_whole() {
    let (sandbox, long) = (Sandbox::new(), "x".repeat(200_000));
    let store = Store::open(sandbox.path("s")).unwrap();
    let payloads = [&b"a \"b\"\n"[..], b"\xff\x00", b"[1,\n2]", long.as_bytes()];
    for (page, payload) in payloads.into_iter().enumerate() {
        store.push(Push::new(&page.to_string()).payload(payload)).unwrap();
    }
    store.close().unwrap();
    run(&sandbox, "", &worker(FROM_FILES)).succeeds();
    let seen = requests(&sandbox);
    assert_eq!(
        (&seen[0]["payload"], &seen[1]["payload_hex"]),
        (&json!("a \"b\"\n"), &json!("ff00"))
    );
    assert_eq!((&seen[2]["payload"], &seen[3]["payload"]), (&json!([1, 2]), &json!(long)));
}

#[test]
fn an_answer_can_fail_park_or_revisit() {
    let sandbox = pushed("a\nb\nc");
    answer(&sandbox, "a", json!({"error": "no luck", "links": ["x"], "output": 1}));
    answer(&sandbox, "b", json!({"park": "gone"}));
    answer(&sandbox, "c", json!({"revisit": "1s", "payload": "etag"}));
    assert_eq!(run(&sandbox, "--attempts 2", &worker(FROM_FILES)).exits(1, &["2 entries"]), "");
    assert_eq!(listed(&sandbox, "failed"), ["b 1 gone", "a 2 no luck"]);
    answer(&sandbox, "c", json!({"output": "again"}));
    wait_for(|| (!run(&sandbox, "", &worker(FROM_FILES)).stdout().is_empty()).then_some(()));
    assert_eq!(requests(&sandbox).pop().unwrap()["payload"], "etag");
}

#[test]
fn retry_after_and_its_exit_status_rest_the_host_at_no_cost() {
    let json = worker(
        r#"case $url in *busy*) echo '{"retry_after": 3600}';; *) echo {};; esac; echo $url >> log"#,
    );
    let plain = "echo $0 >> log; case $0 in *busy*) exit 75;; esac";
    for (flags, script) in [("--json", &*json), ("--rest-status 75 --rest-for 1h", plain)] {
        let sandbox = pushed("http://busy/1\nhttp://busy/2\nhttp://free/1");
        let running = Running::start(&mut work(&sandbox, flags, script));
        wait_for_lines(&sandbox, "log", 2);
        running.signal(Signal::TERM);
        running.ended().exits(143, &["busy rests for 1h"]);
        assert_eq!(sandbox.read("log"), "http://busy/1\nhttp://free/1\n");
        assert_eq!(listed(&sandbox, "pending"), ["http://busy/1 0 -", "http://busy/2 0 -"]);
    }
}

#[test]
fn a_plain_command_knows_its_depth_and_attempt_and_can_park() {
    let sandbox = pushed("a");
    let script = "echo $0 $SEENLOG_DEPTH $SEENLOG_ATTEMPT >> log
        case $0$SEENLOG_ATTEMPT in a1) echo b;; b1) exit 1;; *) exit 9;; esac";
    Ran(work(&sandbox, "--park-status 9", script).output().unwrap()).exits(1, &["(parked)"]);
    assert_eq!(sandbox.read("log"), "a 0 1\nb 1 1\nb 1 2\n");
}

#[test]
fn a_worker_that_goes_wrong_costs_only_its_page_an_attempt() {
    for (wrong, reason) in [
        ("exit 3", "the worker ended with exit status 3"),
        ("sleep 600", "timed out after 2s"),
        ("echo fetching; echo {}", "not a JSON object"),
        (r#"echo '{"link": []}'"#, "unknown field `link`"),
        (r#"echo '{"links": [1]}'"#, "in `links`, invalid type"),
        (r#"echo '{"revisit": -1}'"#, "`revisit` is not a time"),
        (r#"echo '{"error": "", "park": ""}'"#, "more than one of"),
        (r"printf '{}\n{}\n'", "did not answer with one line"),
        ("cat /dev/zero", "over 32.00 MiB"),
    ] {
        let sandbox = pushed("a\nbad\nb");
        let script = worker(&format!("if [ $url = bad ]; then {wrong}; else {ECHO_URL}; fi"));
        let timeout = if wrong.starts_with("sleep") { "--timeout 2s" } else { "" };
        let printed =
            run(&sandbox, &format!("--attempts 1 {timeout}"), &script).exits(1, &[reason]);
        assert_eq!(
            (&*printed, &sandbox.stats("s")["failed"]),
            ("\"a\"\n\"b\"\n", &json!(1)),
            "{wrong}"
        );
    }
}

#[test]
fn a_page_that_kills_every_worker_is_parked_even_if_it_comes_first() {
    let sandbox = pushed("bad\na");
    let script = worker(&format!("[ $url != bad ] || exit 3; {ECHO_URL}"));
    assert_eq!(run(&sandbox, "", &script).exits(1, &["1 entry is"]), "\"a\"\n");
    let reason = "the worker ended with exit status 3: see what it printed to standard error";
    assert_eq!(listed(&sandbox, "failed"), [format!("bad 3 {reason}")]);
}

#[test]
fn a_worker_that_cannot_work_stops_the_run_and_fails_no_entry() {
    let sandbox = pushed("a\nb\n");
    sandbox.run("work s --json -- ./missing").exits(1, &["cannot start ./missing"]);
    for script in ["exit 2", "read line; exit 2", "true"] {
        run(&sandbox, "--attempts 1 -j 2", script)
            .exits(1, &["before its first answer", "no entry was failed"]);
    }
    let mut pending = listed(&sandbox, "pending");
    pending.sort();
    assert_eq!(pending, ["a 0 -", "b 0 -"]);
}

#[test]
fn a_worker_that_does_not_flush_is_told_so() {
    // Like a buffer, `sort` holds its lines back until its input ends.
    for script in [worker("echo {}") + " | sort", worker("printf {}")] {
        run(&pushed("a"), "--attempts 1 --timeout 1s", &script)
            .exits(1, &["flush standard output"]);
    }
}

#[test]
fn workers_stay_and_see_the_end_of_their_input() {
    let sandbox = pushed(&urls(0..500));
    run(&sandbox, "-j 3", &(worker("echo {}") + "; echo bye >> log")).succeeds();
    assert!((1..=3).contains(&sandbox.read("log").lines().count()));
}

#[test]
fn killed_ten_times_the_output_holds_each_of_30000_lines_once() {
    let sandbox = pushed(&urls(0..30_000));
    sandbox.write("out", "there before");
    let size = || fs::metadata(sandbox.path("out")).unwrap().len();
    for kill in 1..=10 {
        let running =
            Running::start(&mut work(&sandbox, "--json -j 3 --output out", &worker(ECHO_URL)));
        wait_for(|| (size() > kill * 70_000).then_some(()));
        drop(running);
        std::io::Write::write_all(&mut sandbox.append_to("out"), b"\"torn").unwrap();
    }
    run(&sandbox, "-j 3 --output out", &worker(ECHO_URL)).exits(0, &["moved to", "out.kept-"]);
    let text = sandbox.read("out");
    let mut lines = Vec::from_iter(text.strip_prefix("there before\n").unwrap().lines());
    let mut expected = Vec::from_iter((0..30_000).map(|page| format!("{:?}", url(page).trim())));
    lines.sort_unstable();
    expected.sort_unstable();
    assert_same_lines(&lines.join("\n"), &expected.join("\n"));
}

#[test]
fn a_file_that_is_not_the_one_remembered_is_never_cut() {
    let (sandbox, script) = (pushed("a\nb"), worker(ECHO_URL));
    run(&sandbox, "--output out", &script).succeeds();
    sandbox.pipe("c", "push s").succeeds();
    for (other, cause) in
        [("\"a\"\n", "it has 4 bytes, and 8"), ("another and longer file", "not the file")]
    {
        sandbox.write("out", other);
        run(&sandbox, "--output out", &script).exits(1, &[cause, "another name"]);
        assert_eq!(sandbox.read("out"), other);
    }
    fs::remove_file(sandbox.path("out")).unwrap();
    run(&sandbox, "--output out", &script).exits(1, &["missing"]);
    run(&sandbox, "--output s", &script).exits(1, &["not a regular file"]);

    fs::create_dir(sandbox.path("moved")).unwrap();
    sandbox.write("moved/out", "\"a\"\n\"b\"\nadded after a clean end\n");
    run(&sandbox, "--output moved/out", &script).succeeds();
    assert_eq!(sandbox.read("moved/out"), "\"a\"\n\"b\"\nadded after a clean end\n\"c\"\n");
}

/// Kills a run once its one page is done.
fn kill_after_one_page(sandbox: &Sandbox, step: &str) {
    let _killed = Running::start(&mut work(sandbox, "--json --follow --output out", &worker(step)));
    wait_for(|| (sandbox.stats("s")["done"] == 1).then_some(()));
}

#[test]
fn a_file_that_was_copied_over_an_unused_one_keeps_its_lines() {
    let sandbox = pushed("has-no-output");
    kill_after_one_page(&sandbox, "echo {}");
    sandbox.write("out", urls(0..1000));
    sandbox.pipe("a", "push s").succeeds();
    run(&sandbox, "--output out", &worker(ECHO_URL)).succeeds();
    assert_same_lines(&sandbox.read("out"), &(urls(0..1000) + "\"a\"\n"));
}

#[test]
fn the_lines_of_another_store_are_kept_in_a_side_file_that_is_no_less_private() {
    use std::os::unix::fs::PermissionsExt;

    let sandbox = pushed("a");
    kill_after_one_page(&sandbox, ECHO_URL);
    fs::set_permissions(sandbox.path("out"), fs::Permissions::from_mode(0o600)).unwrap();
    sandbox.write("other", worker(ECHO_URL));
    sandbox.pipe("b", "work t --seeds - --json --output out -- sh other").succeeds();
    run(&sandbox, "--output out", &worker(ECHO_URL)).exits(0, &["4 bytes", "out.kept-"]);
    let (side, kept) = sandbox.contents("").pop_last().unwrap();
    assert_eq!((&*sandbox.read("out"), &*kept), ("\"a\"\n", &b"\"b\"\n"[..]));
    assert_eq!(side.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_file_that_is_emptied_stops_the_run_and_is_filled_again() {
    let sandbox = pushed("a\nb\nc");
    let empties = "[ $url = c ] && ! [ -e once ] && touch once && \
                   until grep -q b out; do sleep 0.01; done && : > out";
    let script = worker(&format!("{empties}; {ECHO_URL}"));
    run(&sandbox, "--output out", &script).exits(1, &["cut short"]);
    assert_eq!(sandbox.read("out"), "");
    run(&sandbox, "--output out", &script).exits(0, &["pending again"]);
    let mut lines: Vec<_> = sandbox.read("out").lines().map(String::from).collect();
    lines.sort();
    assert_eq!(lines, ["\"a\"", "\"b\"", "\"c\""]);
}

#[test]
fn two_runs_cannot_share_one_file() {
    let sandbox = pushed("a");
    let _first =
        Running::start(&mut work(&sandbox, "--json --follow --output out", &worker(ECHO_URL)));
    wait_for_lines(&sandbox, "out", 1);
    sandbox.pipe("b", "work t --seeds - --json --output out -- cat").exits(1, &["another writer"]);
}
