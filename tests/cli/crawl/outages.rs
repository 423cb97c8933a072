//! Sites that are down, for a while or for good.

use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use rustix::process::{Pid, Signal, kill_process};

use super::support::*;
use crate::work::listed;

/// A site whose page 0 links to the pages up to `last`, or each of whose pages links to the next.
fn numbered(path: &str, last: usize, is_chain: bool) -> Reply {
    match path[1..].parse::<usize>() {
        Ok(page) if is_chain => links(&format!("/{}", (page + 1).min(last))),
        Ok(0) => links(&(1..=last).map(|page| format!("/{page} ")).collect::<String>()),
        Ok(_) => links(""),
        Err(_) => missing(),
    }
}

fn closed_port() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

#[test]
fn a_site_that_fails_for_a_while_loses_no_page_however_few_are_left() {
    let breakdowns: [fn() -> Reply; 2] = [|| reply(502, &[], ""), || raw("no HTTP\r\n\r\n")];
    for (is_chain, breakdown) in [false, true].into_iter().zip(breakdowns) {
        let (sandbox, asked) = (Sandbox::new(), AtomicUsize::new(0));
        // A proxy in front of it goes on serving robots.txt.
        let site = Site::start(move |request| match asked.fetch_add(1, SeqCst) {
            4..9 if request.path != "/robots.txt" => breakdown(),
            _ => numbered(&request.path, 20, is_chain),
        });
        let lines =
            crawl(&sandbox, &site.url("/0")).exits(0, &["costs no attempt", "nothing is left"]);
        assert_eq!(parse(&lines).len(), 21);
    }
}

#[test]
fn a_seed_that_takes_no_connection_stays_pending_for_the_same_line() {
    let (sandbox, address) = (Sandbox::new(), closed_port());
    let line = format!("http://{address}/0");
    crawl(&sandbox, &line).exits(1, &["127.0.0.1 has served no page", "1 entry stays pending"]);
    assert!(listed(&sandbox, "pending")[0].contains(" 0 cannot get robots.txt"));
    assert!(sandbox.run("hosts s --json").succeeds().contains(r#""state":"down""#));

    let _site = Site::start_at(&address, |stream| stream, |asked| numbered(&asked.path, 3, false));
    assert_eq!(parse(&crawl(&sandbox, &line).exits(0, &["nothing is left"])).len(), 4);
}

#[test]
fn a_site_that_stays_down_ends_the_run_and_keeps_its_pages() {
    let (sandbox, is_back) = (Sandbox::new(), Arc::new(AtomicBool::new(false)));
    let (asked, site_is_back) = (AtomicUsize::new(0), is_back.clone());
    let site = Site::start(move |request| match asked.fetch_add(1, SeqCst) {
        4.. if !site_is_back.load(SeqCst) => reply(500, &[], ""),
        _ => numbered(&request.path, 50, false),
    });
    let line = format!("{} --max-outage 1s", site.url("/0"));
    let ran = crawl(&sandbox, &line);
    ran.exits(1, &["48 entries stay pending", "127.0.0.1 is down"]);
    assert!(!ran.stderr().contains("nothing is left") && site.count() < 12, "{}", site.paths());

    is_back.store(true, SeqCst);
    assert_eq!(parse(&crawl(&sandbox, &line).exits(0, &["nothing is left"])).len(), 48);
}

#[test]
fn many_bad_pages_and_dead_ports_of_a_healthy_site_are_parked() {
    let (sandbox, dead) = (Sandbox::new(), closed_port());
    let site = Site::start(move |request| match &*request.path {
        "/" => links(&(0..8).map(|n| format!("/bad{n} http://{dead}/{n} ")).collect::<String>()),
        "/robots.txt" => missing(),
        _ => reply(500, &[], ""),
    });
    let line = format!("{} --scope 127.0.0.1", site.url("/"));
    crawl(&sandbox, &line).exits(1, &["16 entries are parked"]);
}

#[test]
fn a_page_that_kills_the_crawler_is_parked() {
    let (sandbox, crawler) = (Sandbox::new(), Arc::new(AtomicUsize::new(0)));
    let victim = crawler.clone();
    let site = Site::start(move |request| {
        if request.path == "/1" {
            let id = wait_for(|| Pid::from_raw(victim.swap(0, SeqCst) as i32));
            kill_process(id, Signal::KILL).unwrap();
        }
        numbered(&request.path, 3, false)
    });
    let run = || {
        let child = command(&sandbox, &site.url("/0")).spawn().unwrap();
        crawler.store(child.id() as usize, SeqCst);
        child.wait_with_output().unwrap().status.code()
    };
    assert_eq!([(); 6].map(|()| run()), [None, None, None, None, None, Some(1)]);
    assert!(reasons(&sandbox)["/1"].contains("5 crashes"));
    assert_eq!(sandbox.stats("s")["done"], 3);
}
