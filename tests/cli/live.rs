//! Steering and watching a store while another process has it open.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use rustix::process::Signal;
use seenlog::{Options, Store};

use crate::support::{Running, Sandbox, wait_for};
use crate::work::pushed;

/// A service that logs each URL, and fails those that hold "bad".
fn start_service(sandbox: &Sandbox, flags: &str) -> Running {
    sandbox.write("fetch", "echo \"$1\" >> log; case $1 in *bad*) exit 7; esac");
    sandbox.write("log", "");
    sandbox.run("push s").succeeds();
    let service = sandbox.start(&format!("work s --follow --attempts 1 {flags} -- sh fetch"));
    wait_for(|| sandbox.path("s/SOCKET").exists().then_some(()));
    service
}

fn wait_for_count(sandbox: &Sandbox, name: &str, count: u64) {
    wait_for(|| (sandbox.stats("s")[name] == count).then_some(()));
}

#[test]
fn every_steering_command_goes_through_a_running_work() {
    let sandbox = Sandbox::new();
    let service = start_service(&sandbox, "");
    sandbox.run("host s b.example --pause").succeeds();
    sandbox.run("rules s --block */trap").succeeds();
    sandbox.run("value s cursor --set 17").succeeds();
    let seeds = "http://a.example/\nhttp://a.example/bad\nhttp://b.example/1\nhttp://b.example/2\n";
    sandbox.pipe(seeds, "push s").succeeds();
    sandbox.pipe("http://a.example/trap", "push s").exits(0, &["1 URL was refused"]);
    wait_for_count(&sandbox, "failed", 1);

    assert_eq!(sandbox.run("drop s */2").succeeds(), "dropped 1 entry\n");
    assert_eq!(sandbox.run("retry s").succeeds(), "requeued 1 entry\n");
    wait_for_count(&sandbox, "failed", 1);
    sandbox.pipe("http://a.example/", "forget s").succeeds();
    sandbox.pipe("http://a.example/", "push s").succeeds();
    wait_for_count(&sandbox, "done", 2);
    assert!(sandbox.run("explain s http://b.example/1").succeeds().contains("paused"));
    sandbox.run("host s b.example --resume").succeeds();
    wait_for_count(&sandbox, "done", 3);
    let log = sandbox.read("log").replace("http://", "").replace(".example", "");
    assert_eq!(log, "a/\na/bad\na/bad\na/\nb/1\n");

    // Exit 0 has promised that each change outlives the writer.
    drop(service);
    assert_eq!(sandbox.run("value s cursor").succeeds(), "17");
    assert!(sandbox.run("rules s").succeeds().contains("block */trap"));
    sandbox.run("verify s").succeeds();
}

#[test]
fn hosts_knows_the_limits_of_the_live_run() {
    let sandbox = Sandbox::new();
    let _service = start_service(&sandbox, "--delay 1h");
    sandbox.pipe("http://a.example/1\nhttp://a.example/2\n", "push s").succeeds();
    wait_for_count(&sandbox, "done", 1);
    assert!(sandbox.run("hosts s").succeeds().contains("resting until"));
}

#[test]
fn a_stopped_writer_holds_up_no_reader() {
    let sandbox = Sandbox::new();
    let service = start_service(&sandbox, "");
    sandbox.run("host s a.example --pause").succeeds();
    service.signal(Signal::STOP);
    assert_eq!(sandbox.stats("s")["hosts"], 1);
}

#[test]
fn a_writer_that_does_not_listen_locks_everybody_out_until_it_ends() {
    let sandbox = Sandbox::new();
    let mut writer = sandbox.start("dedup s --no-listen");
    writer.send("a\n");
    writer.next_line();
    sandbox.pipe("b", "push s").exits(3, &["does not answer"]);
    sandbox.pipe("b", "dedup s --wait 50ms").exits(3, &["locked"]);

    let mut patient = sandbox.start("dedup s --wait 10m");
    patient.send("a\nb\n");
    drop((writer, patient.child.stdin.take()));
    let printed = std::io::read_to_string(patient.stdout.take().unwrap()).unwrap();
    assert!(printed.ends_with("b\n"));
    patient.ended().succeeds();
}

#[test]
fn a_writer_that_can_make_no_socket_warns() {
    let sandbox = Sandbox::new();
    sandbox.run("dedup s").succeeds();
    std::fs::create_dir(sandbox.path("s/SOCKET")).unwrap();
    assert_eq!(sandbox.pipe("a", "dedup s").exits(0, &["warning: cannot make a socket"]), "a\n");
}

#[test]
fn a_push_outlasts_the_writer_that_it_began_with() {
    let sandbox = Sandbox::new();
    let writer = Options::new().open(sandbox.path("s")).unwrap();
    let mut push = sandbox.start("push s");
    push.send("http://a.example/1\n");
    wait_for(|| (writer.stats().unwrap().pending == 1).then_some(()));
    writer.close().unwrap();
    push.send("http://a.example/2\n");
    drop(push.child.stdin.take());
    push.ended().succeeds();
    assert_eq!(Store::open(sandbox.path("s")).unwrap().stats().unwrap().pending, 2);
}

#[test]
fn the_metrics_that_work_serves_are_those_that_stats_prints() {
    let sandbox = Sandbox::new();
    let mut service = start_service(&sandbox, "--metrics 0");
    let mut notice = String::new();
    BufReader::new(service.child.stderr.as_mut().unwrap()).read_line(&mut notice).unwrap();
    let address = notice.split('/').nth(2).unwrap();
    assert!(address.starts_with("127.0.0.1:"), "{notice}");
    sandbox.pipe("http://a.example/", "push s").succeeds();
    wait_for_count(&sandbox, "done", 1);

    let get = |path: &str| {
        let (mut stream, mut reply) = (TcpStream::connect(address).unwrap(), String::new());
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
        stream.read_to_string(&mut reply).map(|_| reply).unwrap()
    };
    let _silent = TcpStream::connect(address).unwrap();
    let printed = sandbox.run("stats s --prometheus").succeeds();
    assert!(get("/metrics").ends_with(&printed) && get("/").contains(" 404 "));
    assert!(printed.contains("# TYPE seenlog_done_total counter\nseenlog_done_total 1\n"));
    let mut samples = printed.lines().filter(|line| !line.starts_with('#'));
    assert!(samples.all(|line| line.starts_with("seenlog_") && !line.contains('{')));

    let taken = format!("work s --shared --metrics {address} -- true");
    sandbox.run(&taken).exits(1, &["cannot serve metrics", "another address"]);
    service.signal(Signal::TERM);
    service.ended().exits(143, &[]);
}

#[test]
fn stats_shows_the_duplicates_retries_and_rests_of_a_run() {
    let sandbox = pushed("http://a.example/\nhttp://b.example/\nhttp://c.example/\n");
    let script = "case $0 in *a.ex*) echo $0; echo $0;; *b.ex*) exit 1;; *) exit 75;; esac";
    let flags = "--follow --rest-status 75 --rest-for 1h --backoff 1h --rest-after-failures 0";
    let _service = Running::start(sandbox.command(&format!("work s {flags} -- sh -c")).arg(script));
    for (name, count) in [("duplicates", 2), ("retries", 1), ("rests", 1)] {
        wait_for_count(&sandbox, name, count);
        let (table, metrics) = (sandbox.run("stats s"), sandbox.run("stats s --prometheus"));
        let row = format!("{name:15}  {count} in this run\n");
        assert!(table.succeeds().contains(&row), "{}", table.stdout());
        assert!(metrics.succeeds().contains(&format!(" counter\nseenlog_{name}_total {count}\n")));
    }
}

#[test]
fn top_prints_one_view_to_a_pipe() {
    let sandbox = Sandbox::new();
    let _service = start_service(&sandbox, "");
    sandbox.run("host s b.example --pause-for 1h").succeeds();
    sandbox.pipe("http://a.example/bad\x1b[2J\nhttp://b.example/\n", "push s").succeeds();
    wait_for_count(&sandbox, "failed", 1);
    let view = sandbox.run("top s --interval 10ms").succeeds();
    for part in
        ["0.0 pages/s", "1 pending", "resting hosts (1)", "paused", r"bad\x1b[2J", "status 7"]
    {
        assert!(view.contains(part), "{part} is not in {view}");
    }
    sandbox.run("top nowhere").exits(1, &["no store"]);
}
