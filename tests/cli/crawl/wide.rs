//! Many hosts at once, large bodies, and a crawl's own limits.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::support::*;

fn seed_hosts(sandbox: &Sandbox, site: &Site, hosts: usize) {
    let port = site.address.port();
    let seeds = (0..hosts).map(|host| format!("http://h{host}.test:{port}/\n"));
    sandbox.write("seeds", String::from_iter(seeds));
}

#[test]
fn with_no_flag_a_hundred_hosts_are_asked_at_once() {
    let all_have_come = Barrier::new(100);
    let site = Site::start(move |request| {
        if request.path == "/" {
            all_have_come.wait();
        }
        missing()
    });
    let sandbox = Sandbox::new();
    seed_hosts(&sandbox, &site, 100);
    crawl(&sandbox, "--seeds seeds").exits(0, &["100 done, 0 failed"]);
}

#[test]
fn a_low_limit_on_open_files_fails_no_page() {
    let site = Site::start(|_| {
        thread::sleep(Duration::from_millis(20));
        html("<p>a page")
    });
    let sandbox = Sandbox::new();
    seed_hosts(&sandbox, &site, 200);
    let limited = sandbox.command_after("ulimit -n 80", "crawl s --delay 0 --seeds seeds --warc w");
    Ran(on_loopback(limited).output().unwrap()).exits(0, &["200 done, 0 failed"]);
}

#[test]
fn the_hosts_of_one_address_take_turns() {
    let (site, sandbox) = (Site::start(|_| missing()), Sandbox::new());
    seed_hosts(&sandbox, &site, 8);
    let started = Instant::now();
    crawl(&sandbox, "--seeds seeds --address-delay 200ms").exits(0, &["8 done, 0 failed"]);
    assert_eq!(site.count(), 16);
    for (turn, request) in (0..).zip(site.requests()) {
        assert!(request.time - started >= Duration::from_millis(200 * turn));
    }
}

#[test]
fn robots_txt_is_kept_for_its_day_and_for_the_same_asker() {
    let site = Site::start(|request| match &*request.path {
        "/robots.txt" => reply(200, &[], "User-agent: *\nDisallow: /no"),
        _ => links("/no"),
    });
    let sandbox = Sandbox::new();
    let asked = |path: &str, flags: &str| {
        let before = site.paths().len();
        crawl(&sandbox, &format!("{} {flags}", site.url(path))).exits(0, &[]);
        site.paths()[before..].trim().to_owned()
    };
    assert_eq!([asked("/a", ""), asked("/b", ""), asked("/no2", "")], ["/robots.txt /a", "/b", ""]);

    let name = format!("crawl:robots:{}", site.url(""));
    let kept = sandbox.run(&format!("value s {name}")).succeeds();
    let (label, rest) = kept.split_once(" at ").unwrap();
    let (time, text) = rest.split_once('\n').unwrap();
    let yesterday = time.parse::<u64>().unwrap() - 24 * 3600 - 1;
    let mut set = sandbox.command(&format!("value s {name} --set"));
    Ran(set.arg(format!("{label} at {yesterday}\n{text}")).output().unwrap()).succeeds();
    assert_eq!(asked("/c", ""), "/robots.txt /c");
    assert_eq!(asked("/d", "--user-agent other/1"), "/robots.txt /d");
}

#[test]
fn bodies_past_the_budget_are_saved_whole_and_their_links_are_followed() {
    let mut chance = fastrand::Rng::with_seed(1);
    let noise = Arc::new(Vec::from_iter((0..5 << 20).map(|_| chance.u8(..))));
    let page = format!("<!--{}--><a href=/last>", " ".repeat(5 << 20));
    let (file, packed) = (noise.clone(), gzip(&page));
    let site = Site::start(move |request| match &*request.path {
        "/" => links("/file /copy /packed /start"),
        "/file" | "/copy" => reply(200, &["Content-Type: image/png"], &*file),
        "/start" => reply(200, &["Content-Type: image/png"], &file[..300_000]),
        "/packed" => reply(200, &[HTML, "Content-Encoding: gzip"], &packed),
        _ => missing(),
    });
    let sandbox = Sandbox::new();
    let args = format!("{} --warc w --memory 2MiB --per-host 4", site.url("/"));
    crawl(&sandbox, &args).exits(0, &["6 done, 0 failed"]);
    let saved = |path| sandbox.run(&format!("get s {}", site.url(path))).0.stdout;
    assert!(saved("/file") == *noise && saved("/copy") == *noise);
    assert!(saved("/start") == noise[..300_000] && saved("/packed") == page.as_bytes());
    assert_eq!(of_type(read_archive(&sandbox, "w"), "revisit").len(), 1);
    assert_indexed(&sandbox, "w");
}

#[test]
fn a_time_out_while_the_process_was_stopped_costs_no_attempt() {
    let is_first = AtomicBool::new(true);
    let site = Site::start(move |request| match &*request.path {
        "/" if is_first.swap(false, SeqCst) => raw("HTTP/1.1 200 OK\r\n\r\nhalf"),
        _ => missing(),
    });
    let sandbox = Sandbox::new();
    let args = format!("{} --timeout 3s --attempts 1", site.url("/"));
    let running = Running::start(&mut command(&sandbox, &args));
    wait_for(|| (site.count() == 2).then_some(()));
    running.signal(Signal::STOP);
    thread::sleep(Duration::from_millis(3500));
    running.signal(Signal::CONT);
    running.ended().exits(0, &["1 done, 0 failed"]);
    assert_eq!(site.paths(), "/robots.txt / /");
}

#[test]
fn an_output_that_fails_ends_a_run_whose_large_pages_wait_for_room() {
    let site = Site::start(|_| reply(200, &["Content-Type: image/png"], vec![0; 5 << 20]));
    let sandbox = Sandbox::new();
    seed_hosts(&sandbox, &site, 6);
    let mut running = Running::start(&mut command(&sandbox, "--seeds seeds"));
    drop(running.stdout.take());
    running.ended();
    assert_ne!(sandbox.stats("s")["pending"], 0);
}

#[test]
fn long_heads_that_find_no_room_are_put_off_and_cost_no_attempt() {
    let (all_have_come, asked) = (Barrier::new(40), AtomicUsize::new(0));
    // No body follows, so a head that finds room keeps it until it times out. There is room for 30.
    let head = format!("HTTP/1.1 200 OK\r\nX-Long: {}\r\n\r\n", "a".repeat(280_000));
    let site = Site::start(move |request| {
        if request.path != "/" || asked.fetch_add(1, SeqCst) >= 40 {
            return missing();
        }
        all_have_come.wait();
        raw(&*head)
    });
    let sandbox = Sandbox::new();
    seed_hosts(&sandbox, &site, 40);
    crawl(&sandbox, "--seeds seeds --attempts 1 --timeout 3s");
    let done = sandbox.stats("s")["done"].as_u64().unwrap();
    assert!(done >= 10, "{done}");
}
