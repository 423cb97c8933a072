//! Reading records back.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom, Take};
use std::ops::Range;
use std::path::Path;

use flate2::bufread::GzDecoder;

use super::member::SKIP_LENGTHS;
use super::records::RENAMED;
use crate::crawl::fetch::{self, Response};

/// More than any head that the crawler takes or writes.
const LONGEST_HEAD_BYTES: u64 = 4 << 20;
/// As little as this is decompressed at a time, since mostly the heads alone are wanted.
const STEP_BYTES: usize = 1 << 10;

/// All that comes before a record's payload.
pub struct Head {
    warc: Vec<u8>,
    /// Empty unless it is a response's.
    http: Vec<u8>,
    /// Of the whole record in its file, if its gzip header says.
    pub length: Option<u64>,
}

impl Head {
    pub fn field(&self, name: &str) -> Option<&str> {
        let (_, line) = fetch::fields(&self.warc).find(|(own, _)| *own == name.as_bytes())?;
        Some(str::from_utf8(line).ok()?.split_once(':')?.1.trim())
    }

    pub fn kind(&self) -> &str {
        self.field("WARC-Type").unwrap_or_default()
    }

    /// Whether it is a response, or stands for one.
    pub fn is_capture(&self) -> bool {
        matches!(self.kind(), "response" | "revisit")
    }

    /// As it was received, with this body.
    pub fn response(&self, body: Vec<u8>) -> Option<Response> {
        let lines =
            fetch::fields(&self.http).map(|(name, lines)| match name.strip_prefix(RENAMED) {
                Some(own) if own.eq_ignore_ascii_case(b"transfer-encoding") => {
                    &lines[RENAMED.len()..]
                }
                _ => lines,
            });
        let is_truncated = self.field("WARC-Truncated").is_some();
        Response::saved(lines.collect::<Vec<_>>().concat(), body, is_truncated)
    }
}

pub type Payload<R> = Take<BufReader<GzDecoder<R>>>;

/// Reads the start of the record that `input` is at.
pub fn read_head<R: BufRead>(input: R) -> io::Result<(Head, Payload<R>)> {
    let mut text = BufReader::with_capacity(STEP_BYTES, GzDecoder::new(input));
    let warc = read_to_blank_line(&mut text)?;
    let extra = text.get_ref().header().and_then(|header| header.extra());
    let length = extra.and_then(|extra| extra.strip_prefix(SKIP_LENGTHS)?.first_chunk().copied());
    let length = length.map(|bytes| u32::from_le_bytes(bytes).into()).filter(|&it| it > 0);
    let mut head = Head { warc, http: Vec::new(), length };
    let block_bytes = head.field("Content-Length").and_then(|number| number.parse().ok());
    let mut block = text.take(block_bytes.ok_or_else(|| damaged("no record is there"))?);
    if head.is_capture() {
        head.http = read_to_blank_line(&mut block)?;
    }
    Ok((head, block))
}

pub fn read_head_at(path: &Path, offset: u64) -> io::Result<(Head, Payload<BufReader<File>>)> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(offset))?;
    read_head(BufReader::new(file))
}

fn read_to_blank_line(input: impl BufRead) -> io::Result<Vec<u8>> {
    let (mut input, mut lines) = (input.take(LONGEST_HEAD_BYTES), Vec::new());
    loop {
        let start = lines.len();
        input.read_until(b'\n', &mut lines)?;
        if lines[start..].iter().all(|byte| b"\r\n".contains(byte)) {
            return Ok(lines);
        }
    }
}

/// Shows `visit` each capture in a stretch of a file, with its offset and its length.
pub fn scan(
    path: &Path,
    Range { start: mut offset, end }: Range<u64>,
    mut visit: impl FnMut(Head, u64, u64) -> io::Result<()>,
) -> io::Result<()> {
    let mut input = BufReader::with_capacity(4 * STEP_BYTES, File::open(path)?);
    while offset < end {
        input.seek(SeekFrom::Start(offset))?;
        let (head, payload) = read_head(&mut input)?;
        let length = match head.length {
            Some(length) => length,
            None => {
                io::copy(&mut payload.into_inner(), &mut io::sink())?;
                input.stream_position()? - offset
            }
        };
        if head.is_capture() {
            visit(head, offset, length)?;
        }
        offset += length;
    }
    Ok(())
}

pub fn damaged(cause: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, cause)
}
