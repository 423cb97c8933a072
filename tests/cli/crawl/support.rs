use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::process::Command;

use serde_json::Value;

pub use super::site::*;
pub use crate::support::*;

/// A crawl into the store `s`. It is not polite unless `args` has a `--delay`.
pub fn command(sandbox: &Sandbox, args: &str) -> Command {
    let delay = if args.contains("--delay") { "" } else { "--delay 0" };
    on_loopback(sandbox.command(&format!("crawl s --backoff 1ms {delay} {args}")))
}

/// Whatever a page links to, the crawl cannot leave this machine.
pub fn on_loopback(mut command: Command) -> Command {
    command.args(["--resolve", "*=127.0.0.1"]);
    for name in ["all_proxy", "https_proxy", "http_proxy", "no_proxy"] {
        command.env_remove(name).env_remove(name.to_uppercase());
    }
    command
}

pub fn crawl(sandbox: &Sandbox, args: &str) -> Ran {
    Ran(command(sandbox, args).output().unwrap())
}

pub fn parse(lines: &str) -> Vec<Value> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The reason for each failed page, by its path.
pub fn reasons(sandbox: &Sandbox) -> BTreeMap<String, String> {
    let reason = |entry: &Value| {
        let path = entry["url"].as_str().unwrap().splitn(4, '/').last().unwrap();
        (format!("/{path}"), entry["reason"].as_str().unwrap().to_owned())
    };
    parse(&sandbox.run("failed s --json").succeeds()).iter().map(reason).collect()
}

pub struct Record {
    pub fields: BTreeMap<String, String>,
    pub block: Vec<u8>,
}

/// The records of each file in a folder. Each must be a whole gzip member.
pub fn read_archive(sandbox: &Sandbox, folder: &str) -> Vec<Vec<Record>> {
    let read_file = |bytes: Vec<u8>| {
        let (mut rest, mut records) = (&bytes[..], Vec::new());
        while !rest.is_empty() {
            let mut record = Vec::new();
            flate2::bufread::GzDecoder::new(&mut rest).read_to_end(&mut record).unwrap();
            records.push(parse_record(&record));
        }
        assert_eq!(records[0].fields["WARC-Type"], "warcinfo");
        records
    };
    let mut files = sandbox.contents(folder);
    files.retain(|path, _| path.extension().is_some_and(|extension| extension == "gz"));
    files.into_values().map(read_file).collect()
}

/// The record at a place of a file, which must be one whole gzip member.
pub fn record_at(file: &[u8], offset: u64, length: u64) -> Record {
    let (mut member, mut record) = (&file[offset as usize..][..length as usize], Vec::new());
    flate2::bufread::GzDecoder::new(&mut member).read_to_end(&mut record).unwrap();
    assert!(member.is_empty());
    parse_record(&record)
}

/// Each file's index is sorted, and leads to each of its captures. Returns how many there are.
#[track_caller]
pub fn assert_indexed(sandbox: &Sandbox, folder: &str) -> usize {
    let (files, mut archives) =
        (sandbox.contents(folder), read_archive(sandbox, folder).into_iter());
    let indexes = files.iter().filter(|(path, _)| path.extension().is_some_and(|it| it == "cdxj"));
    for (path, index) in indexes.clone() {
        let lines: Vec<_> = str::from_utf8(index).unwrap().lines().collect();
        assert!(lines.is_sorted());
        let id_at = |line: &&str| {
            let fields: Value = serde_json::from_str(line.splitn(3, ' ').last().unwrap()).unwrap();
            let text = |name| fields[name].as_str().unwrap();
            let file = &files[&path.with_file_name(text("filename"))];
            let record =
                record_at(file, text("offset").parse().unwrap(), text("length").parse().unwrap());
            assert_eq!(record.fields["WARC-Target-URI"], text("url"));
            record.fields["WARC-Record-ID"].clone()
        };
        let mut records = archives.next().unwrap();
        records.retain(|record| record.fields.contains_key("WARC-Payload-Digest"));
        assert_eq!(lines.len(), records.len());
        let ids: BTreeSet<_> =
            records.iter().map(|it| it.fields["WARC-Record-ID"].clone()).collect();
        assert_eq!(lines.iter().map(id_at).collect::<BTreeSet<_>>(), ids);
    }
    assert!(archives.next().is_none());
    indexes.count()
}

/// What the history has of a URL.
pub fn status(sandbox: &Sandbox, url: &str) -> Value {
    parse(&sandbox.run(&format!("explain s {url} --json")).succeeds()).remove(0)
}

fn parse_record(record: &[u8]) -> Record {
    let record = record.strip_prefix(b"WARC/1.1\r\n").unwrap().strip_suffix(b"\r\n\r\n").unwrap();
    let end = record.windows(4).position(|bytes| bytes == b"\r\n\r\n").unwrap();
    let lines = str::from_utf8(&record[..end]).unwrap().lines();
    let fields = lines.map(|line| line.split_once(": ").unwrap());
    let fields =
        BTreeMap::from_iter(fields.map(|(name, value)| (name.to_owned(), value.to_owned())));
    let block = record[end + 4..].to_vec();
    assert_eq!(fields["Content-Length"], block.len().to_string());
    Record { fields, block }
}

/// Those of robots.txt are left out.
pub fn of_type(files: Vec<Vec<Record>>, kind: &str) -> Vec<Record> {
    let records = files.into_iter().flatten().filter(|record| record.fields["WARC-Type"] == kind);
    records.filter(|record| !record.fields["WARC-Target-URI"].ends_with("/robots.txt")).collect()
}

/// One server under several names. `answer` gets `host/path` and the head, and the port stands for
/// each `~` in its reply.
pub fn web(answer: fn(&str, &str) -> (u16, &'static str, &'static str)) -> Site {
    Site::start(move |request| {
        let (host, port) = host_of(request).split_once(':').unwrap();
        let (status, headers, body) = answer(&format!("{host}{}", request.path), &request.head);
        let headers = headers.replace('~', port);
        reply(status, &headers.lines().collect::<Vec<_>>(), body.replace('~', port))
    })
}

pub const HTML: &str = "Content-Type: text/html";
pub const MISSING: (u16, &str, &str) = (404, "", "");

/// A crawl of a [`web`], whose port stands for each `~` in the arguments.
pub fn crawl_web(sandbox: &Sandbox, web: &Site, args: &str) -> Ran {
    crawl(sandbox, &args.replace('~', &web.address.port().to_string()))
}

pub fn host_of(request: &Request) -> &str {
    request.head.lines().find_map(|line| line.strip_prefix("host: ")).unwrap()
}

/// The requests that are wanted, as `host/path` and sorted, but for those of robots.txt.
pub fn pages(site: &Site, is_wanted: impl Fn(&Request) -> bool) -> String {
    let asked =
        site.requests().into_iter().filter(|asked| asked.path != "/robots.txt" && is_wanted(asked));
    let page =
        |asked: Request| format!("{}{}", host_of(&asked).split(':').next().unwrap(), asked.path);
    let mut pages = Vec::from_iter(asked.map(page));
    pages.sort();
    pages.join(" ")
}
