//! What `dedup` prints, and the settings that a store keeps.

use std::collections::HashSet;

use crate::support::{Sandbox, assert_same_lines, url, urls};

const EXAMPLE: &str = include_str!("../../examples/urls.txt");

fn first_occurrences(text: &str) -> String {
    let mut seen = HashSet::new();
    text.lines().filter(|line| seen.insert(*line)).flat_map(|line| [line, "\n"]).collect()
}

#[test]
fn new_lines_are_printed_in_order_and_a_second_run_prints_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("urls.txt", EXAMPLE);
    assert_eq!(sandbox.run("dedup s urls.txt").succeeds(), first_occurrences(EXAMPLE));
    assert_eq!(sandbox.run("dedup s urls.txt").succeeds(), "");
}

#[test]
fn a_long_list_split_over_runs_and_checkpoints_gives_its_first_occurrences() {
    let mut random = fastrand::Rng::with_seed(1);
    let parts =
        [(); 3].map(|()| (0..150_000).map(|_| url(random.usize(..300_000))).collect::<String>());
    let sandbox = Sandbox::new();
    let printed =
        parts.each_ref().map(|part| sandbox.pipe(part, "dedup s --memory 1MiB").succeeds());
    let expected = first_occurrences(&parts.concat());
    assert_same_lines(&printed.concat(), &expected);
    assert_eq!(sandbox.stats("s")["keys"], expected.lines().count());
}

#[test]
fn a_dash_is_standard_input_among_the_files() {
    let sandbox = Sandbox::new();
    sandbox.write("one", "a\n");
    sandbox.write("two", "b\nc\n");
    assert_eq!(sandbox.pipe("b\na\n", "dedup s one - two").succeeds(), "a\nb\nc\n");
}

#[test]
fn quiet_records_and_prints_nothing() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.pipe("a\n", "dedup s --quiet --durability process").succeeds(), "");
    assert_eq!(sandbox.pipe("a\nb\n", "dedup s").succeeds(), "b\n");
}

#[test]
fn each_line_of_a_slow_pipe_comes_out_at_once() {
    let sandbox = Sandbox::new();
    let mut dedup = sandbox.start("dedup s");
    for (sent, printed) in
        [("h\n", "h\n"), ("h\nb\r", "b\n"), ("\nc\nhalf", "c\n"), ("\n", "half\n")]
    {
        dedup.send(sent);
        assert_eq!(dedup.next_line(), printed);
    }
}

#[test]
fn a_store_keeps_its_normalising_rules_and_prints_the_first_spelling() {
    let sandbox = Sandbox::new();
    let first = "HTTP://Example.COM:80/a/../b?y=2&x=1#top\n";
    assert_eq!(sandbox.pipe(first, "dedup s --sort-query --strip-param utm_*").succeeds(), first);
    let later = "http://example.com/b?x=1&utm_source=mail&y=2\nhttp://example.com/B\n";
    assert_eq!(sandbox.pipe(later, "check s --new").succeeds(), "http://example.com/B\n");
    assert_eq!(sandbox.pipe(later, "dedup s").succeeds(), "http://example.com/B\n");
}

#[test]
fn a_key_is_new_again_once_it_has_expired() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.pipe("a\n", "dedup short --expire-after 1s").succeeds(), "a\n");
    assert_eq!(sandbox.pipe("a\n", "dedup long --expire-after 30d").succeeds(), "a\n");
    crate::support::wait_for(|| {
        (sandbox.pipe("a\n", "dedup short").succeeds() == "a\n").then_some(())
    });
    assert_eq!(sandbox.pipe("a\n", "dedup long").succeeds(), "");
}

#[test]
fn a_bitmap_store_keeps_its_mode_and_warns_once_when_it_is_outgrown() {
    let sandbox = Sandbox::new();
    sandbox.pipe(urls(0..500), "dedup s --mode bitmap --capacity 1e3 --error-rate 1%").succeeds();
    assert_eq!(sandbox.pipe(urls(0..500), "dedup s").succeeds(), "");
    let outgrown = sandbox.pipe(urls(0..20_000), "dedup s --overfill");
    outgrown.exits(0, &["warning", "rate"]);
    assert_eq!(outgrown.stderr().lines().count(), 1);
    assert_eq!(sandbox.stats("s")["mode"], "bitmap");
}

#[test]
fn whoever_asks_for_a_very_low_rate_is_told_that_exact_mode_is_smaller() {
    let sandbox = Sandbox::new();
    let advised = sandbox.run("dedup low --mode bitmap --capacity 1k --error-rate 0.001");
    advised.exits(0, &["exact mode needs less RAM"]);
    assert_eq!(advised.stderr().lines().count(), 1);
    sandbox.run("dedup high --mode bitmap --capacity 1k --error-rate 0.003").succeeds();
}

#[test]
fn an_overfull_bitmap_store_stops_before_it_drops_many_lines() {
    let sandbox = Sandbox::new();
    sandbox.write("list", urls(0..100_000));
    let words = ["s is overfull", "10000 keys", "--overfill"];
    let printed = sandbox.run("dedup s list --mode bitmap --capacity 10k").exits(1, &words);
    let last: usize = printed.lines().last().unwrap().split('/').nth(3).unwrap().parse().unwrap();
    assert!(printed.lines().count() > last * 97 / 100);
    assert_eq!(sandbox.run("check s list --new").exits(1, &words), "");
    sandbox.run("check s list --overfill").succeeds();
    sandbox.run("explain s a").succeeds();
}
