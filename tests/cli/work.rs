//! `seenlog work`, with shell scripts as its commands. In them, `$0` is the URL.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};
use seenlog::Store;

use crate::support::*;

/// Part of a script that waits until the test creates the file `go`, or removes its folder.
pub const AWAIT_GO: &str = "until [ -e go ] || [ ! -e s ]; do sleep 0.01; done";

pub fn pushed(lines: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.pipe(lines, "push s").succeeds();
    sandbox
}

pub fn work(sandbox: &Sandbox, flags: &str, script: &str) -> Command {
    let mut command = sandbox.command(&format!("work s --backoff 1ms {flags} -- sh -c"));
    // As a job of a terminal has.
    command.arg(script).process_group(0);
    command
}

/// Returns once every process that shares its standard error has ended.
fn run(sandbox: &Sandbox, flags: &str, script: &str) -> Ran {
    Ran(work(sandbox, flags, script).output().unwrap())
}

fn press_ctrl_c(running: &Running) {
    kill_process_group(Pid::from_child(&running.child), Signal::INT).unwrap();
}

pub fn wait_for_lines(sandbox: &Sandbox, name: &str, count: usize) {
    let text = || fs::read_to_string(sandbox.path(name)).unwrap_or_default();
    wait_for(|| (text().lines().count() >= count).then_some(()));
}

/// The URL, attempts and reason of each entry that `pending` or `failed` lists.
pub fn listed(sandbox: &Sandbox, command: &str) -> Vec<String> {
    let describe = |line| {
        let entry: serde_json::Value = serde_json::from_str(line).unwrap();
        let text = |name| entry[name].as_str().unwrap_or("-");
        format!("{:.20} {} {}", text("url"), entry["attempts"], text("reason"))
    };
    sandbox.run(&format!("{command} s --json")).succeeds().lines().map(describe).collect()
}

#[test]
fn printed_lines_are_crawled_once_each() {
    let sandbox = pushed("a\n");
    let script = r"echo $0 >> log; printf '\357\273\277a\r\n\n b\nc'";
    assert_eq!(run(&sandbox, "", script).succeeds(), "");
    run(&sandbox, "", script).succeeds();
    assert_eq!(sandbox.read("log"), "a\nb\nc\n");
}

#[test]
fn a_url_is_one_argument_that_no_shell_reads() {
    let url = "http://a/$(touch pwned); `touch pwned` '\" * > pwned";
    let sandbox = pushed(url);
    run(&sandbox, "", r#"printf '%s|' $# "$0" > log"#).succeeds();
    assert_eq!(sandbox.read("log"), format!("0|{url}|"));
    assert!(!sandbox.path("pwned").exists());
}

#[test]
fn a_failure_is_retried_and_parked_and_its_output_is_not_pushed() {
    let sandbox = pushed("bad\nkilled\nflaky\n");
    let script = "case $0 in
        bad) echo link; exit 7;;
        killed) kill -9 $$;;
        flaky) mkdir once && exit 1;;
    esac; echo $0 >> log";
    run(&sandbox, "--attempts 2", script).exits(1, &["2 entries are parked", "attempt 2 of 2"]);
    let expected = [
        "bad 2 the command ended with exit status 7",
        "killed 2 the command was killed by signal: 9 (SIGKILL)",
    ];
    assert_eq!(listed(&sandbox, "failed"), expected);
    assert_eq!(sandbox.read("log"), "flaky\n");

    run(&sandbox, "", "true").exits(1, &["2 entries are parked"]);
    sandbox.run("retry s").succeeds();
    run(&sandbox, "", "true").succeeds();
}

#[test]
fn a_url_that_cannot_be_passed_is_parked() {
    let sandbox = pushed(&format!("--output=x\n{}\nfine\n", "x".repeat(3 << 20)));
    Store::open(sandbox.path("s")).unwrap().push("a\0b").unwrap();
    let ran = run(&sandbox, "", "echo $0 >> log");
    ran.exits(1, &["3 entries are parked"]);
    assert!(ran.stderr().len() < 1000);
    assert_eq!(sandbox.read("log"), "fine\n");
    let failed = listed(&sandbox, "failed");
    for (entry, cause) in failed.iter().zip(["starts with -", "too long", "NUL"]) {
        assert!(entry.contains(cause), "{entry}");
    }
}

#[test]
fn a_command_that_cannot_start_stops_the_run_and_fails_no_entry() {
    let sandbox = pushed("a\nb\n");
    sandbox.write("not-executable", "");
    for program in ["./missing", "./not-executable"] {
        // The seeds never end.
        let running = sandbox.start(&format!("work s -j 2 --attempts 1 --seeds - -- {program}"));
        running.ended().exits(1, &["cannot start", program]);
        assert_eq!(listed(&sandbox, "pending"), ["a 0 -", "b 0 -"]);
    }
}

#[test]
fn jobs_run_at_once_within_the_limit_of_each_host() {
    let sandbox = pushed("http://a/1\nhttp://a/2\nhttp://a/3\nhttp://b/1\nhttp://c/1\n");
    let script = format!("echo $0 >> log; {AWAIT_GO}");
    let running = Running::start(&mut work(&sandbox, "-j 3 --per-host 2", &script));
    wait_for_lines(&sandbox, "log", 3);
    assert_eq!(sandbox.stats("s")["leased"], 3);
    let log = sandbox.read("log");
    assert!(["a/1", "a/2", "b/1"].iter().all(|url| log.contains(url)), "{log}");
    sandbox.write("go", "");
    running.ended().succeeds();
    assert_eq!(sandbox.read("log").lines().count(), 5);
}

#[test]
fn the_delay_spaces_the_commands_of_a_host() {
    let (sandbox, started) = (pushed(&urls(0..4)), Instant::now());
    run(&sandbox, "-j 4 --delay 200ms", "true").succeeds();
    assert!(started.elapsed() >= Duration::from_millis(600));
}

#[test]
fn a_time_out_stops_the_whole_group_and_counts_an_attempt() {
    let sandbox = pushed("a\n");
    // A survivor would hold standard error open, and then leave its mark.
    let script = "trap '' TERM; echo link; (sleep 100; touch survived) & wait";
    run(&sandbox, "--timeout 200ms --attempts 2", script).exits(1, &["timed out"]);
    assert_eq!(listed(&sandbox, "failed"), ["a 2 the command timed out after 200ms"]);
    assert!(!sandbox.path("survived").exists());
}

#[test]
fn a_process_that_keeps_the_output_open_does_not_hang_the_run() {
    let sandbox = pushed("a\n");
    let script = format!("echo $0 >> log; [ $0 = b ] && exit; printf b; ({AWAIT_GO}) 2>&- &");
    Running::start(&mut work(&sandbox, "", &script)).ended().succeeds();
    assert_eq!(sandbox.read("log"), "a\nb\n");
}

#[test]
fn a_process_that_never_stops_printing_does_not_hang_the_run() {
    let sandbox = pushed("a\n");
    let script = "while echo a; do sleep 0.001; done 2>&- &";
    Running::start(&mut work(&sandbox, "", script)).ended().succeeds();
}

#[test]
fn long_output_is_pushed_whole() {
    let sandbox = pushed("list\n");
    sandbox.write("links", urls(0..100_000));
    // The first link stops the run.
    let script = "[ $0 = list ] && exec cat links; kill $PPID";
    run(&sandbox, "", script).exits(143, &[]);
    assert_eq!(sandbox.stats("s")["keys"], 100_001);
}

#[test]
fn invalid_output_fails_the_entry_unless_it_is_to_be_skipped() {
    let sandbox = pushed("a\n");
    let script = r"echo $0 >> log; printf 'b\nx\0y\nc\n'";
    run(&sandbox, "--attempts 1", script).exits(1, &["line 2 holds a NUL"]);
    assert_eq!(sandbox.stats("s")["keys"], 1);
    sandbox.run("retry s").succeeds();
    run(&sandbox, "--skip-invalid", script).exits(0, &["line 2", "skipped"]);
    assert_eq!(sandbox.read("log"), "a\na\nb\nc\n");
}

#[test]
fn seeds_are_worked_on_as_they_arrive_and_commands_cannot_read_them() {
    let sandbox = Sandbox::new();
    let mut running = Running::start(&mut work(&sandbox, "--seeds -", "cat; echo $0 >> log"));
    for (count, seeds) in [(1, "a\n"), (2, "a\nb\n")] {
        running.send(seeds);
        wait_for_lines(&sandbox, "log", count);
        wait_for(|| (sandbox.stats("s")["leased"] == 0).then_some(()));
    }
    running.send("c");
    running.child.stdin = None;
    running.ended().succeeds();
    assert_eq!(sandbox.read("log"), "a\nb\nc\n");
}

#[test]
fn invalid_seeds_stop_the_run() {
    let sandbox = Sandbox::new();
    sandbox.pipe("a\nb\0\n", "work s --seeds - -- true").exits(1, &["standard input", "line 2"]);
    assert_eq!(sandbox.pipe("a\n", "check s").succeeds(), "a\n");
}

#[test]
fn ctrl_c_lets_the_running_commands_finish_and_starts_no_more() {
    let sandbox = pushed("a\nb\nc\n");
    let script = format!("echo $0 >> log; {AWAIT_GO}; echo link");
    let mut command = work(&sandbox, "-j 2", &script);
    let running = Running::start(command.stderr(sandbox.append_to("said")));
    wait_for_lines(&sandbox, "log", 2);
    press_ctrl_c(&running);
    wait_for_lines(&sandbox, "said", 1);
    sandbox.write("go", "");
    running.ended().exits(130, &[]);
    assert!(sandbox.read("said").contains("waiting for 2 commands"));
    assert_eq!(listed(&sandbox, "pending"), ["c 0 -", "link 0 -"]);
}

#[test]
fn a_second_ctrl_c_stops_them_and_their_descendants_at_no_cost() {
    let sandbox = pushed("a\n");
    let script = "trap '' TERM; (echo $0 >> log; sleep 100; touch survived) & wait";
    let mut running = Running::start(&mut work(&sandbox, "--attempts 1", script));
    wait_for_lines(&sandbox, "log", 1);
    press_ctrl_c(&running);
    let said = running.child.stderr.as_mut().unwrap();
    std::io::Read::read_exact(said, &mut [0]).unwrap();
    press_ctrl_c(&running);
    running.ended().exits(130, &["Ctrl-C again"]);
    assert_eq!(listed(&sandbox, "pending"), ["a 0 -"]);
    assert!(!sandbox.path("survived").exists());
}

#[test]
fn a_command_is_recorded_before_the_next_one_starts() {
    let pages: String = (0..50).map(|page| format!("{page}\n")).collect();
    let sandbox = pushed(&format!("{pages}last\n"));
    run(&sandbox, "", "[ $0 != last ] || kill -9 $PPID");
    assert_eq!(sandbox.run("pending s").succeeds(), "last\n");
}

#[test]
fn a_page_that_kills_the_crawler_is_parked_after_five_crashes() {
    let sandbox = pushed("poison\npage\n");
    let script = "[ $0 = page ] || kill -9 $PPID";
    for _ in 0..5 {
        assert_eq!(run(&sandbox, "", script).0.status.code(), None);
    }
    run(&sandbox, "", script).exits(1, &["1 entry is parked"]);
    assert_eq!(listed(&sandbox, "failed"), ["poison 1 it was out during 5 crashes in a row"]);
}

#[test]
fn impossible_flags_are_usage_errors() {
    let sandbox = pushed("a\n");
    for flags in ["-j 0", "--per-host 0", "--attempts 0", "--timeout 0", "--delay soon"] {
        sandbox.run(&format!("work s {flags} -- true")).exits(2, &["invalid value"]);
    }
    sandbox.run("work s").exits(2, &["COMMAND"]);
}
