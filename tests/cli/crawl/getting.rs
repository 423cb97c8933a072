//! Where the archive has a page, that it has each body once, and `get`.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::support::*;

const BINARY: &[u8] = b"\x00\x1b[2J\xff\r\n";

fn site() -> Site {
    Site::start(|request| match &*request.path {
        _ if request.head.contains("if-none-match") => raw("HTTP/1.1 304 Same\r\n\r\n"),
        "/" => links("/packed /copy /raw /chunked /old"),
        "/packed" | "/copy" => reply(200, &["Content-Encoding: gzip", "ETag: 1"], gzip(BINARY)),
        "/raw" => reply(200, &[], gzip(BINARY)),
        "/chunked" => {
            raw("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n")
        }
        "/old" => redirect("/"),
        _ => missing(),
    })
}

fn get(sandbox: &Sandbox, site: &Site, path: &str) -> Ran {
    sandbox.run(&format!("get s {}", site.url(path)))
}

#[track_caller]
fn assert_bodies(sandbox: &Sandbox, site: &Site) {
    for (path, body) in
        [("/packed", BINARY), ("/copy", BINARY), ("/raw", &gzip(BINARY)), ("/chunked#x", b"a")]
    {
        let ran = get(sandbox, site, path);
        assert_eq!(ran.0.stdout, body, "{path}: {}", ran.stderr());
    }
}

#[test]
fn a_page_comes_back_as_the_server_meant_it_with_a_history_or_without() {
    for flag in ["", "--no-history"] {
        let (sandbox, site) = (Sandbox::new(), site());
        crawl(&sandbox, &format!("{} --warc w {flag}", site.url("/"))).exits(0, &[]);
        assert_bodies(&sandbox, &site);
        assert_eq!(get(&sandbox, &site, "/old").exits(0, &["redirects to"]), "");
        get(&sandbox, &site, "/never").exits(1, &["has not met it"]);
        fs::rename(sandbox.path("w"), sandbox.path("moved")).unwrap();
        get(&sandbox, &site, "/chunked").exits(1, &["--warc"]);
        assert_eq!(get(&sandbox, &site, "/chunked --warc moved").succeeds(), "a");
    }
}

#[test]
fn revisits_lead_to_the_body_beside_a_running_crawl_whose_index_keeps_up() {
    let (sandbox, site) = (Sandbox::new(), site());
    let line = format!("{} --warc w --revisit 300ms --follow", site.url("/"));
    let running = Running::start(&mut command(&sandbox, &line));
    wait_for(|| (site.paths().matches("/copy").count() >= 2).then_some(()));
    let copy = wait_for(|| {
        Some(status(&sandbox, &site.url("/copy"))).filter(|it| it["result"]["status"] == 304)
    });
    let result = &copy["result"];
    let file = fs::read(sandbox.path("w").join(result["file"].as_str().unwrap())).unwrap();
    let record =
        record_at(&file, result["offset"].as_u64().unwrap(), result["length"].as_u64().unwrap());
    assert!(record.block.ends_with(&gzip(BINARY)));
    assert_eq!(result["repeats"], site.url("/packed"));
    let index = sandbox.path("w").join(result["file"].as_str().unwrap().replace("warc.gz", "cdxj"));
    wait_for(|| fs::read_to_string(&index).ok()?.contains("/chunked").then_some(()));
    assert_bodies(&sandbox, &site);
    drop(running);
}

#[test]
fn a_damaged_record_is_an_error() {
    let (sandbox, site) = (Sandbox::new(), site());
    crawl(&sandbox, &format!("{} --warc w", site.url("/"))).exits(0, &[]);
    let result = &status(&sandbox, &site.url("/raw"))["result"];
    let path = sandbox.path("w").join(result["file"].as_str().unwrap());
    let mut bytes = fs::read(&path).unwrap();
    bytes[result["offset"].as_u64().unwrap() as usize + 200] ^= 0x55;
    fs::write(path, bytes).unwrap();
    assert_eq!(get(&sandbox, &site, "/raw").exits(1, &["cannot read", "seenlog retry"]), "");
}

#[test]
fn each_body_is_saved_once_through_kills_and_no_other_crawls_copy_counts() {
    const BODIES: usize = 40;
    let allowance = Arc::new(AtomicUsize::new(0));
    let (allowed, served) = (allowance.clone(), AtomicUsize::new(0));
    let site = Site::start(move |request| {
        let number = served.fetch_add(1, SeqCst);
        wait_for(|| (number < allowed.load(SeqCst)).then_some(()));
        match request.path[1..].parse::<usize>() {
            Ok(page) => html(format!("body {}", page / 2 % BODIES)),
            _ if request.path == "/" => {
                links(&(0..200).map(|page| format!("/{page} ")).collect::<String>())
            }
            _ => missing(),
        }
    });
    let sandbox = Sandbox::new();
    let args =
        format!("{} -j 4 --per-host 32 --warc w --warc-size 30k --output out", site.url("/"));
    // On a slow machine a page may be out during every kill, and a fifth would park it.
    for kill in 1..=4 {
        allowance.store(kill * 40 + 10, SeqCst);
        let running = Running::start(&mut command(&sandbox, &args));
        wait_for(|| (site.count() >= kill * 40).then_some(()));
        drop(running);
    }
    allowance.store(usize::MAX, SeqCst);
    crawl(&sandbox, &args).exits(0, &["201 done in all"]);
    assert!(assert_indexed(&sandbox, "w") > 1);

    let [responses, revisits] =
        ["response", "revisit"].map(|kind| of_type(read_archive(&sandbox, "w"), kind));
    assert_eq!([responses.len(), revisits.len()], [BODIES + 1, 200 - BODIES]);
    let lines = parse(&sandbox.read("out"));
    for Record { fields, .. } in &revisits {
        let original =
            responses.iter().find(|it| it.fields["WARC-Record-ID"] == fields["WARC-Refers-To"]);
        let original = &original.unwrap().fields;
        assert_eq!(original["WARC-Payload-Digest"], fields["WARC-Payload-Digest"]);
        assert_eq!(original["WARC-Target-URI"], fields["WARC-Refers-To-Target-URI"]);
        let line = lines.iter().find(|line| line["url"] == fields["WARC-Target-URI"]).unwrap();
        assert_eq!(line["repeats"], original["WARC-Target-URI"]);
    }

    fs::remove_dir_all(sandbox.path("s")).unwrap();
    crawl(&sandbox, &format!("{} --warc w", site.url("/7"))).exits(0, &[]);
    assert_eq!(of_type(read_archive(&sandbox, "w"), "response").len(), BODIES + 2);
}

#[test]
fn a_page_that_a_killed_crawl_has_not_indexed_is_found_without_a_history() {
    let (sandbox, site) = (Sandbox::new(), site());
    let line = format!("{} --warc w --no-history --follow", site.url("/"));
    let running = Running::start(&mut command(&sandbox, &line));
    wait_for(|| (site.count() == 7 && sandbox.stats("s")["done"] == 6).then_some(()));
    drop(running);
    assert_bodies(&sandbox, &site);
}
