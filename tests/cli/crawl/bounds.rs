//! Endless sites, endless responses and bad arguments.

use std::io::{self, Read};
use std::thread;
use std::time::Duration;

use super::support::*;

struct Trickle;

impl Read for Trickle {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        thread::sleep(Duration::from_millis(50));
        buffer[0] = b'x';
        Ok(1)
    }
}

#[test]
fn a_bad_response_fails_its_own_page_only() {
    let bomb = gzip(vec![0; 20 << 20]);
    let site = Site::start(move |request| match &*request.path {
        "/" => links("/slow /endless /bomb /head /garbage /broken /error /999 /fine"),
        "/slow" => Box::new(raw("HTTP/1.1 200 OK\r\n\r\n").chain(Trickle)),
        "/endless" => Box::new(raw("HTTP/1.1 200 OK\r\n\r\n").chain(io::repeat(b'x'))),
        "/bomb" => reply(200, &["Content-Encoding: gzip"], &bomb),
        "/head" => Box::new(raw("HTTP/1.1 200 OK\r\nX: ").chain(io::repeat(b'x'))),
        "/garbage" => raw("\x1b[2J what?\r\n\r\n"),
        "/broken" => reply(200, &["Content-Encoding: gzip"], "not gzip at all"),
        "/error" => reply(500, &[], ""),
        "/999" => reply(999, &[], ""),
        _ => missing(),
    });
    let sandbox = Sandbox::new();
    let args = format!("{} --max-size 1MiB --timeout 3s --attempts 1", site.url("/"));
    let words = ["6 entries are parked", "2 pages were truncated at 1.00 MiB", "raise --max-size"];
    let lines = parse(&crawl(&sandbox, &args).exits(1, &words));
    let is_cut = |line: &&serde_json::Value| line["truncated"] == true && line["size"] == 1 << 20;
    assert_eq!((lines.len(), lines.iter().filter(is_cut).count()), (4, 2));
    let reasons = reasons(&sandbox);
    for (path, reason) in [
        ("/slow", "timed out after 3s"),
        ("/head", "head"),
        ("/999", "HTTP status 999"),
        ("/broken", "compression is broken"),
        ("/error", "HTTP status 500"),
    ] {
        assert!(reasons[path].contains(reason), "{path}: {}", reasons[path]);
    }
}

#[test]
fn traps_end_by_themselves_and_spellings_are_one_page() {
    let site = Site::start(|request| match request.path.strip_prefix("/hop") {
        Some(number) => redirect(&format!("/hop{}", number.parse::<u32>().unwrap() + 1)),
        None if request.path == "/robots.txt" => missing(),
        None => links("deeper/ /hop0 /%68op0 /./hop0#x"),
    });
    let sandbox = Sandbox::new();
    crawl(&sandbox, &site.url("/")).exits(1, &["more than 20 redirects"]);
    assert_eq!(site.count(), 1 + 5 + 21);
}

#[test]
fn depth_is_remembered_and_pages_are_counted_over_all_runs() {
    let site = Site::start(|request| match request.path[1..].parse::<u32>() {
        Ok(page) => links(&format!("{} {}", 2 * page, 2 * page + 1)),
        Err(_) => missing(),
    });
    let sandbox = Sandbox::new();
    let pages =
        |args: &str| crawl(&sandbox, &format!("--per-host 8 {args}")).exits(0, &[]).lines().count();
    assert_eq!(pages(&format!("{} --max-depth 3 --max-pages 4", site.url("/1"))), 4);
    assert_eq!(
        [pages("--max-pages 4"), pages("--max-pages 10"), pages(""), pages("")],
        [0, 6, 5, 0]
    );
}

#[test]
fn bytes_are_counted_over_all_runs_and_time_for_each() {
    let site = Site::start(|request| match request.path[1..].parse::<u32>() {
        Ok(page) => html(format!("<a href={}>{}", page + 1, " ".repeat(10_000))),
        Err(_) => missing(),
    });
    let sandbox = Sandbox::new();
    let pages = |args: &str, words| crawl(&sandbox, args).exits(0, &[words]).lines().count();
    assert_eq!(pages(&format!("{} --max-bytes 25kB", site.url("/1")), "raise --max-bytes"), 3);
    assert_eq!(pages("--max-bytes 25kB", "raise --max-bytes"), 0);
    assert_eq!(pages("--max-bytes 45kB", "raise --max-bytes"), 2);
    pages("--max-time 200ms", "1 pending at --max-time");
}

#[test]
fn seeds_come_from_a_list_or_from_the_queue() {
    let (site, sandbox) = (Site::start(|_| missing()), Sandbox::new());
    sandbox.pipe(format!("{}\nnot a URL", site.url("/pushed")), "push s").succeeds();
    sandbox.write("seeds", format!("# sites\r\n{}\r\n", site.url("/listed")));
    assert_eq!(
        crawl(&sandbox, "--seeds seeds")
            .exits(1, &["write a URL that starts with"])
            .lines()
            .count(),
        2
    );
}

#[test]
fn bad_arguments_are_refused_before_a_store_is_made() {
    let (site, sandbox) = (Site::start(|_| missing()), Sandbox::new());
    sandbox.write("empty", "");
    for (args, code, words) in [
        ("", 1, "name a URL"),
        ("HERE", 2, "starts with http://"),
        ("http://me:secret@HERE/", 2, "--header"),
        ("http://HERE/ --scope domain", 2, "expected seeds, any"),
        ("http://HERE/ --header nocolon", 2, "Name: value"),
        ("http://HERE/ --scope a.test:x", 2, "a host and a port"),
        ("http://HERE/ --cookies none", 1, "cannot use the cookies in none"),
        ("http://HERE/ --ca-cert empty", 1, "holds no certificate"),
    ] {
        let ran = crawl(&sandbox, &args.replace("HERE", &site.address.to_string()));
        ran.exits(code, &[words]);
        assert!(!ran.stderr().contains("secret"));
    }
    sandbox.run(&format!("crawl {}", site.url("/"))).exits(2, &["the store comes first"]);
    assert_eq!((sandbox.contents(".").len(), site.count()), (1, 0));
}
