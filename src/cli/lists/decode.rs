//! Tells from an input's first bytes what it is, and peels off compression and UTF-16.

use std::io::{self, BufReader, Cursor, Read};
use std::iter;

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};

use super::error::LineError;
use super::gzip::GzipReader;
use super::utf16::Utf16Reader;

/// The first read is handed on as it came, and a list is judged by that much of it.
const HEAD_BYTES: usize = 64 << 10;
/// How much of a file must be free of NUL bytes for it to count as text.
const SAMPLE_BYTES: u64 = 8 << 10;
/// A download is sometimes compressed twice. An archive can also hold itself, without end.
const MAX_COMPRESSIONS: usize = 3;
const ENCODED_BUFFER_BYTES: usize = 64 << 10;
/// How a skippable zstd frame starts. The low four bits of its first byte are free.
const SKIPPABLE_FRAME: &[u8] = b"\x50\x2a\x4d\x18";
/// The `zstd` crate tells its errors apart by their text alone.
const LARGE_WINDOW: &str = "Frame requires too much memory for decoding";

#[derive(Clone, Copy)]
enum Format {
    Gzip,
    Zstd,
    Utf16(&'static Encoding),
    /// Refused, with what it is and what to do about it.
    Binary(&'static str),
}

const ZIP: Format = Format::Binary(
    "a binary file, a zip archive or a workbook: unpack it, or save the sheet as text",
);
const UTF_32: Format = Format::Binary("UTF-32 text: save it as UTF-8");

/// The first match wins.
static SIGNATURES: &[(&[u8], Format)] = &[
    (b"\x1f\x8b", Format::Gzip),
    (b"\x28\xb5\x2f\xfd", Format::Zstd),
    (SKIPPABLE_FRAME, Format::Zstd),
    (b"\xff\xfe\0\0", UTF_32),
    (b"\0\0\xfe\xff", UTF_32),
    (b"\xff\xfe", Format::Utf16(UTF_16LE)),
    (b"\xfe\xff", Format::Utf16(UTF_16BE)),
    (b"h\0t\0t\0p\0", Format::Utf16(UTF_16LE)),
    (b"\0h\0t\0t\0p", Format::Utf16(UTF_16BE)),
    (b"PK\x03\x04", ZIP),
    (b"PK\x05\x06", ZIP),
    (b"\xd0\xcf\x11\xe0", Format::Binary("a binary file, an Office workbook: save it as text")),
    (b"\x1f\x9d", Format::Binary("a binary file, a .Z archive: pipe it through zcat")),
    (b"\xfd7zXZ\0", Format::Binary("a binary file, an xz archive: pipe it through xzcat")),
    (b"BZh91AY&SY", Format::Binary("a binary file, a bzip2 archive: pipe it through bzcat")),
    (b"\x04\x22\x4d\x18", Format::Binary("a binary file, an lz4 archive: pipe it through lz4cat")),
    (b"7z\xbc\xaf\x27\x1c", Format::Binary("a binary file, a 7z archive: unpack it")),
    (b"%PDF-", Format::Binary("a binary file, a PDF document: save its links as text")),
    (b"\x89PNG", Format::Binary("a binary file, a PNG image: name a list of lines")),
    (b"PAR1\x15", Format::Binary("a binary file, a Parquet table: export the column as text")),
    (b"SQLite format 3\0", Format::Binary("a binary file, an SQLite database: export it as text")),
];

/// An input as plain bytes, and what was peeled off to get them.
pub struct Text<'a> {
    pub bytes: Box<dyn Read + 'a>,
    pub compression: Option<&'static str>,
    pub was_utf16: bool,
}

impl<'a> Text<'a> {
    /// Takes an input as it is.
    pub fn raw(source: impl Read + 'a) -> Self {
        Self { bytes: Box::new(source), compression: None, was_utf16: false }
    }

    /// Decodes an input by its content. Waits for no more bytes than it needs to tell.
    pub fn decode(source: impl Read + 'a) -> Result<Self, LineError> {
        let mut text = Self::raw(source);
        for _ in 0..=MAX_COMPRESSIONS {
            let head = read_head(&mut text.bytes).map_err(|cause| text.explain(cause, 0))?;
            let format = SIGNATURES
                .iter()
                .find(|(magic, _)| magic.len() <= head.len() && agree(magic, &head));
            let whole = Cursor::new(head).chain(text.bytes);
            match format.map(|(_, format)| *format) {
                None => return Ok(Self { bytes: Box::new(whole), ..text }),
                Some(Format::Binary(what)) => return Err(LineError::Binary(what)),
                Some(Format::Utf16(encoding)) => {
                    let bytes = Box::new(Utf16Reader::new(buffered(whole), encoding));
                    return Ok(Self { bytes, was_utf16: true, ..text });
                }
                Some(Format::Gzip) => {
                    text.bytes = Box::new(GzipReader::new(buffered(whole)));
                    text.compression = Some("gzip");
                }
                Some(Format::Zstd) => {
                    text.bytes = Box::new(zstd::Decoder::with_buffer(buffered(whole))?);
                    text.compression = Some("zstd");
                }
            }
        }
        Err(LineError::Binary("a binary file, compressed over and over: unpack it"))
    }

    /// Says what a failed read means, after `line` whole lines.
    pub fn explain(&self, cause: io::Error, line: u64) -> LineError {
        match self.compression {
            Some(format) if cause.kind() == io::ErrorKind::UnexpectedEof => {
                LineError::Truncated { format, line }
            }
            Some(_) if cause.to_string() == LARGE_WINDOW => LineError::LargeWindow,
            Some(format) if cause.raw_os_error().is_none() => {
                LineError::Corrupt { format, line, cause }
            }
            _ => LineError::Io(cause),
        }
    }
}

/// Looks at the start of a file, so that a binary one is refused before any of it is recorded.
///
/// With `tolerate_nul`, text that merely has NUL bytes in it passes.
pub fn refuse_binary(file: impl Read, tolerate_nul: bool) -> Result<(), LineError> {
    let text = Text::decode(file)?;
    let mut sample = Vec::new();
    // A truncated archive fails here too, but its whole lines are to be kept: the reader reports it.
    let _ = text.bytes.take(SAMPLE_BYTES).read_to_end(&mut sample);
    // One in eight random bytes is a control character, and next to none of a text's are.
    let controls = sample.iter().filter(|byte| matches!(byte, 1..=8 | 14..=31)).count();
    let is_noise = controls > sample.len() / 32;
    if !text.was_utf16 && sample.contains(&0) && (is_noise || !tolerate_nul) {
        let before = sample.split(|&byte| byte == 0).next().unwrap_or_default();
        let line = memchr::memchr_iter(b'\n', before).count() as u64 + 1;
        return Err(match is_noise {
            true => LineError::Binary("a binary file with NUL bytes: name a list of lines"),
            false => LineError::Nul(line),
        });
    }
    Ok(())
}

/// Whether a signature and an input's first bytes are alike, as far as both go.
fn agree(magic: &[u8], head: &[u8]) -> bool {
    let first_mask = if magic == SKIPPABLE_FRAME { 0xf0 } else { 0xff };
    let masks = iter::once(first_mask).chain(iter::repeat(0xff));
    magic.iter().zip(head).zip(masks).all(|((&wanted, byte), mask)| wanted == byte & mask)
}

/// Reads until no signature is left half matched.
fn read_head(source: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut head = vec![0; HEAD_BYTES];
    let mut filled = 0;
    let undecided = |head: &[u8]| {
        SIGNATURES.iter().any(|(magic, _)| magic.len() > head.len() && agree(magic, head))
    };
    while undecided(&head[..filled]) {
        match read_some(source, &mut head[filled..])? {
            0 => break,
            count => filled += count,
        }
    }
    head.truncate(filled);
    Ok(head)
}

/// One read, repeated if a signal cut it short.
pub(super) fn read_some(source: &mut impl Read, buffer: &mut [u8]) -> io::Result<usize> {
    loop {
        match source.read(buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}

fn buffered<R: Read>(source: R) -> BufReader<R> {
    BufReader::with_capacity(ENCODED_BUFFER_BYTES, source)
}
