use std::collections::BTreeMap;
use std::io::Read;
use std::process::Command;

use serde_json::Value;

pub use super::site::*;
pub use crate::support::*;

/// A crawl into the store `s`, with no proxy. It is not polite unless `args` has a `--delay`.
pub fn command(sandbox: &Sandbox, args: &str) -> Command {
    let delay = if args.contains("--delay") { "" } else { "--delay 0" };
    without_proxy(sandbox.command(&format!("crawl s --backoff 1ms {delay} {args}")))
}

pub fn without_proxy(mut command: Command) -> Command {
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

pub fn of_type(files: Vec<Vec<Record>>, kind: &str) -> Vec<Record> {
    files.into_iter().flatten().filter(|record| record.fields["WARC-Type"] == kind).collect()
}
