//! The CDXJ index beside each WARC file. It is made from the file alone, so no crash can lose it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, ErrorKind, Seek, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use url::Url;

use super::reading::{Head, scan};
use super::surt::surt;
use crate::crawl::extract;

/// So much is sorted in memory, and so many such runs are merged at once.
const RUN_BYTES: usize = if cfg!(test) { 1 << 10 } else { 4 << 20 };
const MOST_RUNS: usize = 32;

/// As pywb writes it, with every value a string.
#[derive(Serialize, Deserialize)]
struct Fields {
    url: String,
    mime: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<String>,
    digest: String,
    length: String,
    offset: String,
    filename: String,
}

/// The index of a WARC file, and the hidden file in which its next version is written.
fn paths_for(archive: &Path) -> [PathBuf; 2] {
    let name = archive.file_name().unwrap_or_default().to_string_lossy();
    let name = name.trim_end_matches(".warc.gz");
    [format!("{name}.cdxj"), format!(".{name}.cdxj.new")].map(|name| archive.with_file_name(name))
}

/// Adds a stretch of a file to the index of all that comes before it.
pub fn write(archive: &Path, mut stretch: Range<u64>, is_final: bool) -> io::Result<()> {
    let [path, next_path] = paths_for(archive);
    let mut runs: Vec<_> = File::open(&path).into_iter().filter(|_| stretch.start > 0).collect();
    if runs.is_empty() {
        stretch.start = 0;
    }
    let name = archive.file_name().unwrap_or_default().to_string_lossy();
    let (mut lines, mut bytes) = (Vec::new(), 0);
    scan(archive, stretch, |head, offset, length| {
        let line = line_of(&head, &name, offset, length);
        bytes += line.as_ref().map_or(0, String::len);
        lines.extend(line);
        if bytes >= RUN_BYTES {
            let mut run = tempfile::tempfile_in(archive.parent().unwrap_or(archive))?;
            let merged =
                if runs.len() < MOST_RUNS { Vec::new() } else { std::mem::take(&mut runs) };
            merge(merged, std::mem::take(&mut lines), &run)?;
            run.rewind()?;
            runs.push(run);
            bytes = 0;
        }
        Ok(())
    })?;
    let next = File::create(&next_path)?;
    merge(runs, lines, &next)?;
    if is_final {
        next.sync_all()?;
    }
    fs::rename(next_path, path)
}

pub fn remove(archive: &Path) -> io::Result<()> {
    paths_for(archive).into_iter().try_for_each(|path| match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    })
}

/// The offsets of the records that may be of this URL. `None` if the file has no index.
pub fn offsets_of(archive: &Path, url: &Url) -> io::Result<Option<Vec<u64>>> {
    let Ok(index) = File::open(&paths_for(archive)[0]) else { return Ok(None) };
    let (key, mut offsets) = (surt(url) + " ", Vec::new());
    for line in BufReader::new(index).lines() {
        if let Some((_, json)) = line?.strip_prefix(&key).and_then(|rest| rest.split_once(' ')) {
            offsets.extend(serde_json::from_str::<Fields>(json)?.offset.parse::<u64>());
        }
    }
    Ok(Some(offsets))
}

fn line_of(head: &Head, file: &str, offset: u64, length: u64) -> Option<String> {
    let (url, response) = (head.field("WARC-Target-URI")?, head.response(Vec::new()));
    let mime = match head.kind() {
        "revisit" => Some("warc/revisit".into()),
        _ => response.as_ref().and_then(|it| extract::media_type(&it.headers, &[])),
    };
    let fields = Fields {
        url: url.into(),
        mime: mime.unwrap_or_else(|| "unk".into()),
        status: response.map(|response| response.status.to_string()),
        digest: head.field("WARC-Payload-Digest")?.trim_start_matches("sha1:").into(),
        length: length.to_string(),
        offset: offset.to_string(),
        filename: file.into(),
    };
    let time: String =
        head.field("WARC-Date")?.chars().filter(char::is_ascii_digit).take(14).collect();
    let (key, fields) = (surt(&url.parse().ok()?), serde_json::to_string(&fields).ok()?);
    Some(format!("{key} {time} {fields}"))
}

/// Writes the lines of sorted files, and some more, in order.
fn merge(runs: Vec<File>, mut more: Vec<String>, into: &File) -> io::Result<()> {
    more.sort_unstable();
    let mut inputs: Vec<Box<dyn Iterator<Item = io::Result<String>>>> =
        vec![Box::new(more.into_iter().map(Ok))];
    inputs.extend(runs.into_iter().map(|run| Box::new(BufReader::new(run).lines()) as _));
    let (mut heads, mut output) = (BinaryHeap::new(), BufWriter::with_capacity(64 << 10, into));
    for (number, input) in inputs.iter_mut().enumerate() {
        heads.extend(input.next().transpose()?.map(|line| Reverse((line, number))));
    }
    while let Some(Reverse((line, number))) = heads.pop() {
        writeln!(output, "{line}")?;
        heads.extend(inputs[number].next().transpose()?.map(|line| Reverse((line, number))));
    }
    output.flush()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::crawl::archive::Exchange;
    use crate::crawl::fetch::Response;

    #[test]
    fn an_index_of_many_runs_and_stretches_is_sorted_and_whole() {
        let folder = tempfile::tempdir().unwrap();
        let (archive, mut bytes, mut ends) = (folder.path().join("a.warc.gz"), Vec::new(), vec![0]);
        let url = |page: usize| Url::parse(&format!("http://a.test/{}", page * 7 % 400)).unwrap();
        let response = Response::saved(b"HTTP/1.1 200 OK\r\n\r\n".into(), vec![1], false).unwrap();
        for page in 0..400 {
            let records = Exchange::new(&url(page), &response, None, None).unwrap().1;
            records.iter().for_each(|record| bytes.extend_from_slice(record));
            ends.push(bytes.len() as u64);
        }
        fs::write(&archive, bytes).unwrap();
        write(&archive, 0..ends[30], false).unwrap();
        write(&archive, ends[30]..ends[400], true).unwrap();
        let index = fs::read_to_string(folder.path().join("a.cdxj")).unwrap();
        assert!(index.lines().is_sorted() && index.lines().count() == 400);
        for page in [0, 29, 30, 399] {
            assert_eq!(offsets_of(&archive, &url(page)).unwrap(), Some(vec![ends[page]]));
        }
    }
}
