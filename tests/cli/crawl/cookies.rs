//! The jar, `--cookies` and `--logged-out`.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::support::*;

fn write_cookies(sandbox: &Sandbox, value: &str) {
    let line = |host| format!("#HttpOnly_{host}\tFALSE\t/\tFALSE\t0\tid\t{value}\r\n");
    sandbox.write(
        "jar",
        ["# Netscape HTTP Cookie File\r\n".into(), line("a.test"), line("b.test")].concat(),
    );
}

#[test]
fn cookies_outlive_a_run_and_stay_out_of_the_archive() {
    let site = web(|page, _| match page {
        "a.test/" => {
            (200, "Set-Cookie: id=renewed\nSet-Cookie: more=crumbs", "<a href=a><a href=b>")
        }
        _ => MISSING,
    });
    let sandbox = Sandbox::new();
    write_cookies(&sandbox, "hunter2");
    let line = "http://a.test:~/ --warc w --cookies jar --max-pages";
    crawl_web(&sandbox, &site, &format!("{line} 1")).exits(0, &[]);
    // The same file does not bring the old value back, and a resume needs no file.
    crawl_web(&sandbox, &site, &format!("{line} 2")).exits(0, &[]);
    crawl(&sandbox, "--header Cookie:more=given").exits(0, &[]);
    let with = |cookie: &str| pages(&site, |asked| asked.head.contains(cookie));
    assert_eq!(with("cookie: id=hunter2\r"), "a.test/");
    assert_eq!(with("cookie: id=renewed; more=crumbs\r"), "a.test/a");
    assert_eq!(with("cookie: more=given; id=renewed\r"), "a.test/b");

    let records = read_archive(&sandbox, "w").into_iter().flatten().flat_map(|record| record.block);
    let shown = String::from_utf8(records.collect()).unwrap() + &sandbox.run("value s").succeeds();
    assert!(["hunter2", "renewed", "crumbs", "given"].iter().all(|value| !shown.contains(value)));

    crawl_web(&sandbox, &site, "http://a.test:~/c --forget-settings").exits(0, &[]);
    assert_eq!(pages(&site, |asked| !asked.head.contains("cookie")), "a.test/c");
}

#[test]
fn a_page_cannot_have_another_sites_private_files_saved() {
    let site = web(|page, _| match page {
        "a.test/" => (200, HTML, "<img src=own><img src=hop><iframe src=//b.test:~/inbox>"),
        "a.test/hop" => (301, "Location: //b.test:~/photo", ""),
        "b.test/inbox" => (200, HTML, "<img src=avatar>"),
        _ => MISSING,
    });
    let sandbox = Sandbox::new();
    write_cookies(&sandbox, "hunter2");
    crawl_web(&sandbox, &site, "http://a.test:~/ --warc w --cookies jar").exits(0, &["6 done"]);
    for asked in site.requests() {
        assert_eq!(asked.head.contains("hunter2"), host_of(&asked).starts_with("a.test"));
    }
}

#[test]
fn a_session_that_ends_stops_its_host_until_a_new_file_is_given() {
    let refusals: [fn() -> Reply; 2] =
        [|| html("<p>Please log&nbsp;in: Goodbye"), || redirect("/login")];
    for refusal in refusals {
        let served = AtomicUsize::new(0);
        let site = Site::start(move |request| match &*request.path {
            "/robots.txt" => missing(),
            _ if request.head.contains("id=new")
                || request.head.contains("id=old") && served.fetch_add(1, SeqCst) < 5 =>
            {
                links(&(0..30).map(|page| format!("/{page} ")).collect::<String>())
            }
            _ => refusal(),
        });
        let sandbox = Sandbox::new();
        write_cookies(&sandbox, "old");
        let line = "http://a.test:~/0 --output out --cookies jar --logged-out Goodbye";
        crawl_web(&sandbox, &site, line).exits(1, &["25 entries stay pending", "log in again"]);
        let asked = site.count();
        crawl(&sandbox, "").exits(1, &["25 entries stay pending"]);
        assert_eq!(site.count() - asked, 1, "the witness alone");
        write_cookies(&sandbox, "new");
        crawl(&sandbox, "--cookies jar").exits(0, &["30 done in all, nothing is left"]);
        assert!(parse(&sandbox.read("out")).iter().all(|line| line["size"].as_u64() > Some(100)));
    }
}

#[test]
fn a_seed_that_is_logged_out_stays_pending() {
    let site = Site::start(|_| html("Goodbye"));
    let line = format!("{} --logged-out Goodbye", site.url("/"));
    assert_eq!(crawl(&Sandbox::new(), &line).exits(1, &["1 entry stays pending", "log in"]), "");
}

#[test]
fn a_cookie_for_one_host_is_no_session_at_those_under_it() {
    let site = web(|page, _| match page {
        "a.test/" => (200, HTML, "<img src=//img.a.test:~/1>"),
        "img.a.test/1" => (403, "", ""),
        _ => MISSING,
    });
    let sandbox = Sandbox::new();
    write_cookies(&sandbox, "1");
    crawl_web(&sandbox, &site, "http://a.test:~/ --warc w --cookies jar").exits(0, &["2 done"]);
}
