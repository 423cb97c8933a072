//! A line is marked only once it was delivered whole, however the output ends.

use std::io::Read;
use std::process::Stdio;

use rustix::process::Signal;

use crate::support::*;

const SIGNALS: [(Signal, i32); 2] = [(Signal::INT, 130), (Signal::TERM, 143)];

#[test]
fn a_half_line_in_an_appended_file_is_ended_first() {
    for (before, after) in [("", "b\n"), ("a\n", "a\nb\n"), ("a\nha", "a\nha\nb\n")] {
        let sandbox = Sandbox::new();
        sandbox.write("list", "b\n");
        sandbox.write("out", before);
        Running::start(sandbox.command("dedup s list").stdout(sandbox.append_to("out")))
            .ended()
            .succeeds();
        assert_eq!(sandbox.read("out"), after);
    }
}

#[test]
fn a_pipe_that_is_closed_midway_ends_it_with_only_the_written_lines_marked() {
    let sandbox = Sandbox::new();
    sandbox.write("list", urls(0..100_000));
    let mut dedup = sandbox.start("dedup s list");
    assert_eq!(dedup.next_line(), url(0));
    dedup.stdout = None;
    dedup.ended().succeeds();
    let marked = sandbox.run("check s list").succeeds();
    // What the pipe and this test's reader had room for.
    assert!((1..=(64 + 8) << 10).contains(&marked.len()), "{} bytes", marked.len());
    assert_same_lines(&marked, &urls(0..marked.lines().count()));
}

#[test]
fn a_signal_ends_the_wait_for_input_and_marks_no_partial_line() {
    for (signal, code) in SIGNALS {
        let sandbox = Sandbox::new();
        let mut dedup = sandbox.start("dedup s");
        dedup.send("a\nhalf");
        assert_eq!(dedup.next_line(), "a\n");
        dedup.signal(signal);
        let ran = dedup.ended();
        assert_eq!((ran.exits(code, &[]), ran.stderr()), (String::new(), String::new()));
        assert_eq!(sandbox.pipe("a\nhalf\n", "dedup s").succeeds(), "half\n");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_signal_ends_the_wait_on_a_full_pipe_and_the_next_run_prints_exactly_what_was_not_read() {
    for (signal, code) in SIGNALS {
        let sandbox = Sandbox::new();
        // Every line comes twice, so that the nth printed line is not the nth of its batch.
        sandbox.write("list", (0..100_000).map(|line| url(line / 2)).collect::<String>());
        let (dedup, mut pipe) = start_into_pipe(&sandbox, "dedup s list");
        let first = read_lines(&mut pipe, 3000);
        wait_until_unread(&pipe, 8 << 10);
        dedup.signal(signal);
        dedup.ended().exits(code, &[]);
        let rest = sandbox.run("dedup s list").succeeds();
        assert_same_lines(&[first, rest].concat(), &urls(0..50_000));
    }
}

#[test]
fn a_long_line_that_a_signal_cut_is_not_marked() {
    let sandbox = Sandbox::new();
    let long = format!("{}\n", "x".repeat(1 << 20));
    sandbox.write("list", format!("a\n{long}"));
    let mut dedup = sandbox.start("dedup s list");
    dedup.stdout.as_mut().unwrap().read_exact(&mut [0; 10]).unwrap();
    dedup.signal(Signal::TERM);
    dedup.ended().exits(143, &[]);
    assert_same_lines(&sandbox.run("dedup s list").succeeds(), &long);
}

#[test]
fn a_kill_leaves_whole_lines_in_a_pipe() {
    let sandbox = Sandbox::new();
    sandbox.write("list", urls(0..50_000));
    let mut dedup = sandbox.start("dedup s list");
    let first = dedup.next_line();
    dedup.signal(Signal::KILL);
    let printed = first + &dedup.ended().stdout();
    assert_same_lines(&printed, &urls(0..printed.lines().count()));
}

#[test]
#[cfg(target_os = "linux")]
fn an_output_with_no_room_is_an_error_and_marks_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("list", "a\n");
    let full = std::fs::OpenOptions::new().write(true).open("/dev/full").unwrap();
    let ran = Running::start(sandbox.command("dedup s list").stdout(full)).ended();
    ran.exits(1, &["standard output", "No space left"]);
    assert_eq!(sandbox.stats("s")["keys"], 0);
}

/// A process's name under `/proc` is a regular file that takes writes and cannot be synced. So a
/// line gets marked here only if the sync is left out, or comes after the journal's write.
#[test]
#[cfg(target_os = "linux")]
fn an_output_file_is_synced_before_its_lines_are_marked() {
    let sandbox = Sandbox::new();
    sandbox.write("list", "a\n");
    for durability in ["sync", "process"] {
        let args = format!("dedup s list --durability {durability}");
        let ran = sandbox.command_after("exec > /proc/self/comm", &args).output().unwrap();
        Ran(ran).exits(1, &["cannot sync standard output"]);
        assert_eq!(sandbox.stats("s")["keys"], 0);
    }
}

#[test]
fn dev_null_takes_every_line() {
    let sandbox = Sandbox::new();
    sandbox.write("list", urls(0..10_000));
    Running::start(sandbox.command("dedup s list").stdout(Stdio::null())).ended().succeeds();
    assert_eq!(sandbox.stats("s")["keys"], 10_000);
}

#[test]
fn check_refuses_to_read_its_own_output() {
    let sandbox = Sandbox::new();
    sandbox.write("list", "a\n");
    sandbox.run("dedup s list").succeeds();
    let ran =
        Running::start(sandbox.command("check s list").stdout(sandbox.append_to("list"))).ended();
    ran.exits(2, &["list is both an input and the output"]);
}

/// Starts the command with an output from which nothing is read ahead.
#[cfg(target_os = "linux")]
fn start_into_pipe(sandbox: &Sandbox, args: &str) -> (Running, std::process::ChildStdout) {
    let mut running = sandbox.start(args);
    let pipe = running.stdout.take().unwrap().into_inner();
    (running, pipe)
}

/// Reads the first lines of `urls`.
#[cfg(target_os = "linux")]
fn read_lines(pipe: &mut impl Read, lines: usize) -> String {
    let mut bytes = vec![0; urls(0..lines).len()];
    pipe.read_exact(&mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

#[cfg(target_os = "linux")]
fn wait_until_unread(pipe: &std::process::ChildStdout, bytes: usize) {
    wait_for(|| (rustix::io::ioctl_fionread(pipe).unwrap() >= bytes as u64).then_some(()));
}

#[test]
#[cfg(target_os = "linux")]
fn only_the_lines_that_left_the_pipe_are_marked() {
    for (lines, read) in [(10, 0), (10, 4), (100_000, 0), (100_000, 40_000)] {
        let sandbox = Sandbox::new();
        sandbox.write("list", urls(0..lines));
        let (dedup, mut pipe) = start_into_pipe(&sandbox, "dedup s list");
        let taken = read_lines(&mut pipe, read);
        // Half a line is not a line.
        pipe.read_exact(&mut [0; 5]).unwrap();
        drop(pipe);
        dedup.ended().succeeds();
        assert_same_lines(&sandbox.run("check s list").succeeds(), &taken);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_line_that_waits_in_the_pipe_is_not_repeated_and_is_marked_once_it_is_read() {
    let sandbox = Sandbox::new();
    let (mut dedup, mut pipe) = start_into_pipe(&sandbox, "dedup s");
    for last in 1..=3 {
        dedup.send(&urls(0..last));
        wait_until_unread(&pipe, urls(0..last).len());
    }
    assert_eq!(sandbox.stats("s")["keys"], 0);
    assert_eq!(read_lines(&mut pipe, 2), urls(0..2));
    wait_for(|| (sandbox.stats("s")["keys"] == 2).then_some(()));
    dedup.child.stdin = None;
    assert_eq!(std::io::read_to_string(pipe).unwrap(), url(2));
    dedup.ended().succeeds();
    assert_eq!(sandbox.stats("s")["keys"], 3);
}

#[test]
fn a_table_that_was_torn_anywhere_goes_on_with_whole_rows() {
    let [header, a, b] = ["name,url,n\n", "\"A,\n\"\"1\"\"\",http://a/,1\n", "\"B\",http://b/,2\n"];
    let sandbox = Sandbox::new();
    let resume = |before: &str, rows: &str| {
        sandbox.write("list", [header, rows].concat());
        sandbox.write("out", before);
        sandbox.run("dedup s --quiet").succeeds();
        sandbox.pipe("http://a/\nhttp://b/\n", "forget s").succeeds();
        let mut dedup = sandbox.command("dedup s list --field url");
        Running::start(dedup.stdout(sandbox.append_to("out"))).ended().succeeds();
        sandbox.read("out")
    };
    let whole = [header, a, b].concat();
    // The torn row comes first, and is completed.
    for cut in [3, 9, 10, 11, 12, 15, 16, 17, 21, 25] {
        assert_eq!(resume(&whole[..cut], &[a, b].concat()), whole, "{cut}");
    }
    // Another comes first, or the torn one may be whole.
    for (torn, end) in
        [("\"A,", "\"\n"), ("\"A,\n", "\"\n"), ("5\" disk,h", "\n"), (&b[..14], "\n")]
    {
        assert_eq!(resume(&[header, torn].concat(), b), [header, torn, end, b].concat());
    }
}
