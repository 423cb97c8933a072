//! `seenlog work` under pauses, quotas, rules, rests and revisits.

use rustix::process::Signal;

use crate::steering::objects;
use crate::support::*;
use crate::work::{pushed, wait_for_lines, work};

const LOG: &str = "echo $0 >> log";

fn run(sandbox: &Sandbox, flags: &str, script: &str) -> Ran {
    Ran(work(sandbox, flags, script).output().unwrap())
}

#[test]
fn a_run_says_why_entries_are_left_and_each_can_be_let_go() {
    let sandbox = pushed("http://p/\nhttp://q/1\nhttp://q/2\nhttp://r/\n");
    sandbox.pipe("http://later/\n", "push s --after 1d").succeeds();
    for args in ["host s p --pause", "host s q --quota 1", "rules s --block *//r/"] {
        sandbox.run(args).succeeds();
    }
    let causes = ["p is paused", "--resume", "q is at the quota", "by the rules", "--follow"];
    run(&sandbox, "", LOG).exits(0, &causes);
    assert_eq!(sandbox.read("log"), "http://q/1\n");
    let stats = sandbox.stats("s");
    assert_eq!(["done", "pending", "held", "revisits"].map(|name| &stats[name]), [1, 3, 3, 1]);
    assert!(stats["next_revisit"].is_string());

    for args in ["host s p --resume", "host s q --quota 2", "rules s --remove *//r/"] {
        sandbox.run(args).succeeds();
    }
    sandbox.run("host s * --pause").succeeds();
    run(&sandbox, "", LOG).exits(0, &["3 entries stay pending", "whole crawl is paused"]);
    sandbox.run("host s * --resume").succeeds();
    sandbox.run("drop s *later*").succeeds();
    run(&sandbox, "", LOG).succeeds();
    assert_eq!(sandbox.read("log").lines().count(), 4);
}

#[test]
fn links_are_one_deeper_and_stop_at_the_limit() {
    let sandbox = pushed("http://a/\n");
    sandbox.run("rules s --max-depth 2").succeeds();
    sandbox.run("host s a --quota 2").succeeds();
    run(&sandbox, "", "echo $0x").exits(0, &["quota"]);
    assert_eq!(objects(&sandbox, "pending s")[0]["depth"], 2);
    sandbox.run("host s a --reset").succeeds();
    run(&sandbox, "", "echo $0x").succeeds();
    assert_eq!(sandbox.stats("s")["done"], 3);
    assert_eq!(objects(&sandbox, "rules s")[0]["refused"], 1);
}

#[test]
fn follow_waits_for_a_visit_that_was_put_off() {
    let sandbox = pushed("http://paused/\n");
    sandbox.run("host s paused --pause").succeeds();
    sandbox.pipe("http://soon/\n", "push s --after 500ms").succeeds();
    let running = Running::start(&mut work(&sandbox, "--follow", LOG));
    wait_for_lines(&sandbox, "log", 1);
    running.signal(Signal::TERM);
    running.ended().exits(143, &[]);
    assert_eq!(sandbox.read("log"), "http://soon/\n");
}

#[test]
fn a_pause_a_rest_and_the_default_delay_outlive_kill_9() {
    let sandbox =
        pushed("http://down/1\nhttp://slow/1\nhttp://slow/2\nhttp://paused/\nhttp://down/2\n");
    for args in ["host s * --delay 1h", "host s down --delay 0", "host s paused --pause"] {
        sandbox.run(args).succeeds();
    }
    let start = || {
        let mut command = sandbox.command("work s --rest-status 1 --rest-for 1h -- sh -c");
        Running::start(command.arg("echo $0 >> log; [ $0 != http://down/1 ]"))
    };
    let kill_at = |done: u64| {
        let running = start();
        wait_for(|| (sandbox.stats("s")["done"] == done).then_some(()));
        running.signal(Signal::KILL);
        running.ended();
    };
    kill_at(1);
    // It goes last, so whatever else was ready would have come before it.
    sandbox.pipe("http://last/\n", "push s --priority -1").succeeds();
    kill_at(2);
    assert_eq!(sandbox.read("log"), "http://down/1\nhttp://slow/1\nhttp://last/\n");
    for (host, state) in [("down", "resting"), ("slow", "resting"), ("paused", "paused")] {
        assert_eq!(objects(&sandbox, &format!("host s {host}"))[0]["state"], state);
    }

    // The flag of a run wins over the default.
    sandbox.run("drop s *down*").succeeds();
    run(&sandbox, "--delay 0", LOG).exits(0, &["paused"]);
    assert!(sandbox.read("log").ends_with("http://slow/2\n"));
}
