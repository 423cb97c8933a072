use std::io::{self, Read, Write};

use proptest::prelude::*;

use super::decode::refuse_binary;
use super::*;

/// Hands out at most `step` bytes a read.
pub(super) struct Trickle<'a> {
    pub bytes: &'a [u8],
    pub step: usize,
}

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = buffer.len().min(self.step);
        self.bytes.read(&mut buffer[..count])
    }
}

/// The keys of an input with the errors among them, each error as `!` and its message.
fn read_cut(bytes: &[u8], raw: bool, step: usize, chunk_bytes: usize) -> Vec<String> {
    let mut reader = match LineReader::new(Trickle { bytes, step }, raw, chunk_bytes) {
        Ok(reader) => reader,
        Err(error) => return vec![format!("!{error}")],
    };
    let (mut chunk, mut found) = (Chunk::default(), Vec::new());
    loop {
        match reader.read(&mut chunk) {
            Ok(true) => {
                assert!((1..=Chunk::MAX_LINES).contains(&chunk.lines().len()));
                found.extend(chunk.lines().map(|line| line.escape_ascii().to_string()));
            }
            Ok(false) => return found,
            Err(error) => found.push(format!("!{error}")),
        }
    }
}

fn read(bytes: impl AsRef<[u8]>) -> Vec<String> {
    read_cut(bytes.as_ref(), false, usize::MAX, 64 << 10)
}

pub(super) struct Stalled;

impl Read for Stalled {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        panic!("the reader waited for more input");
    }
}

pub(super) fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub(super) fn zstd(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    zstd::encode_all(bytes.as_ref(), 1).unwrap()
}

pub(super) fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(to_bytes).collect()
}

#[test]
fn line_ends_blanks_and_byte_order_marks_are_no_part_of_a_key() {
    let text = "\u{feff}a\r\n\r\n \tb c\u{a0}\r\u{feff}\u{202f} d\x0c\n\u{a0}\ne";
    assert_eq!(read(text), ["a", "b c", "d", "e"]);
}

#[test]
fn bytes_that_are_not_utf8_pass_through() {
    assert_eq!(
        read(b"caf\xe9\n\xa0x\xa0\nvoil\xc3\xa0"),
        [r"caf\xe9", r"\xa0x\xa0", r"voil\xc3\xa0"]
    );
}

#[test]
fn a_byte_order_mark_parts_two_urls_that_cat_glued() {
    assert_eq!(read("http://a/ \u{feff}https://b/\n"), ["http://a/", "https://b/"]);
    assert_eq!(read("http://a/\u{feff}b"), [r"http://a/\xef\xbb\xbfb"]);
}

#[test]
fn raw_splits_on_lf_and_does_nothing_else() {
    let keys = read_cut(b"\x1f\x8b a\r\n\n\xef\xbb\xbf\0\rb", true, 3, 8);
    assert_eq!(keys, [r"\x1f\x8b a\r", "", r"\xef\xbb\xbf\x00\rb"]);
}

#[test]
fn compression_and_utf16_are_found_by_content() {
    let text = "http://a/\r\n\u{feff}http://b/\u{1f600}\r\n";
    let marked = format!("\u{feff}{text}");
    let forms = [
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        utf16(text, u16::to_le_bytes),
        utf16(text, u16::to_be_bytes),
        gzip(text),
        zstd(text),
        // A member may end in the middle of a line, as bgzip's do.
        [gzip(&text[..5]), gzip(""), gzip(&text[5..])].concat(),
        [zstd(&text[..5]), zstd(&text[5..])].concat(),
        [b"\x50\x2a\x4d\x18\x01\0\0\0?".to_vec(), zstd(text)].concat(),
        [b"\x5f\x2a\x4d\x18\x01\0\0\0?".to_vec(), zstd(text)].concat(),
        [gzip(&text[..5]), vec![0; 3], gzip(&text[5..]), vec![0; 9]].concat(),
        gzip(zstd(utf16(&marked, u16::to_le_bytes))),
    ];
    for form in forms {
        assert_eq!(read(&form), ["http://a/", r"http://b/\xf0\x9f\x98\x80"]);
        assert_eq!(read_cut(&form, false, 1, 1), read(&form));
    }
}

#[test]
fn a_truncated_archive_keeps_its_whole_lines_and_not_its_partial_one() {
    let lines: Vec<_> = (0..40_000).map(|n| format!("http://example.com/{n}/end")).collect();
    for (format, archive) in [("gzip", gzip(lines.join("\n"))), ("zstd", zstd(lines.join("\n")))] {
        for cut in [5, archive.len() / 2, archive.len() - 1] {
            let mut found = read(&archive[..cut]);
            let error = found.pop().unwrap();
            assert_eq!(
                error,
                format!("!the {format} data is truncated after line {}", found.len())
            );
            assert_eq!(found, lines[..found.len()]);
            assert!(cut == 5 || found.len() > 5_000, "{format} cut at {cut} kept {}", found.len());
        }
    }
}

#[test]
fn an_archive_with_a_wrong_checksum_is_an_error() {
    let mut archive = gzip("a\nb");
    *archive.iter_mut().nth_back(5).unwrap() ^= 1;
    let found = read(archive);
    assert!(found.len() == 2 && found[1].starts_with("!the gzip data is corrupt"), "{found:?}");
}

#[test]
fn binary_formats_are_refused_by_name() {
    let cases = [
        (b"PK\x03\x04\n".to_vec(), "zip"),
        (gzip(b"\xd0\xcf\x11\xe0\xa1\xb1"), "workbook"),
        (b"\xff\xfe\0\0a\0\0\0".to_vec(), "UTF-32"),
        (b"\x1f\x9d\x90a".to_vec(), "zcat"),
        (gzip(gzip(gzip(gzip("a")))), "compressed over and over"),
    ];
    for (bytes, name) in cases {
        let found = read(bytes);
        assert!(
            found.len() == 1 && found[0].starts_with('!') && found[0].contains(name),
            "{found:?}"
        );
    }
}

#[test]
fn a_file_is_judged_binary_by_its_start() {
    let noise: Vec<u8> = (1..=255).chain([0]).collect();
    assert!(refuse_binary(&noise[..], true).is_err());
    assert!(matches!(refuse_binary(&b"a\nb\0\n"[..], false), Err(LineError::Nul(2))));
    assert!(refuse_binary(&b"a\nb\0\n"[..], true).is_ok());
    assert!(refuse_binary(&utf16("\u{feff}a\n", u16::to_le_bytes)[..], false).is_ok());
}

#[test]
fn an_invalid_line_is_reported_in_its_place_with_its_number() {
    let error = format!("!{}", LineError::Nul(4));
    assert_eq!(read("a\r\n\r\nb\rc\0\nd"), ["a", "b", &error, "d"]);
}

#[test]
fn broken_utf16_is_never_replaced_silently() {
    let [second, fourth] = [2, 4].map(|line| format!("!{}", LineError::BrokenUtf16(line)));
    assert_eq!(read(b"\xff\xfea\0\n\0\x00\xd8\n\0b\0\n\0c\0d"), ["a", &second, "b", &fourth]);
}

#[test]
fn the_line_limit_is_exact() {
    let longest = "x".repeat(MAX_LINE_BYTES);
    let found = read(format!("{longest}\r\n{longest}y\r\n{longest}{longest}\r\nlast\0"));
    assert!(found[0] == longest);
    let errors = [LineError::TooLong(2), LineError::TooLong(3), LineError::Nul(4)];
    assert_eq!(found[1..], errors.map(|error| format!("!{error}")));
}

#[test]
fn an_endless_line_is_refused_in_bounded_memory() {
    let mut reader = LineReader::new(io::repeat(b'x'), false, 64 << 10).unwrap();
    let mut chunk = Chunk::default();
    assert!(matches!(reader.read(&mut chunk), Err(LineError::TooLong(1))));
    assert!(chunk.buffer_bytes() <= MAX_LINE_BYTES + (64 << 10));
}

#[test]
fn short_lines_are_spread_over_chunks() {
    for line in ["a\n", "\u{feff}a://"] {
        assert_eq!(
            read_cut(line.repeat(30_000).as_bytes(), false, usize::MAX, 1 << 20).len(),
            30_000
        );
    }
}

#[test]
fn a_whole_line_is_handed_over_without_another_read() {
    for start in [&b"h\n"[..], b"h\r", b"\xff\xfeh\0\n\0", &gzip("h\n"), &zstd("h\n")] {
        let mut chunk = Chunk::default();
        assert!(
            LineReader::new(start.chain(Stalled), false, 64).unwrap().read(&mut chunk).unwrap()
        );
        assert_eq!(chunk.lines().collect::<Vec<_>>(), [b"h"]);
    }
}

proptest! {
    #[test]
    fn lines_do_not_depend_on_how_reads_are_cut(
        text in "(a|b://| |\r|\n|\0|\u{feff}|\u{a0}){0,60}",
        raw: bool,
        step in 1..9_usize,
        chunk_bytes in 0..20_usize,
    ) {
        let whole = read_cut(text.as_bytes(), raw, usize::MAX, 1024);
        prop_assert_eq!(read_cut(text.as_bytes(), raw, step, chunk_bytes), whole);
    }

    #[test]
    fn keys_are_the_trimmed_lines_that_are_not_blank(text in "[ab \t\r\n\u{a0}\u{feff}]{0,60}") {
        let expected: Vec<_> = text
            .split(['\r', '\n'])
            .map(|line| line.trim_matches([' ', '\t', '\u{a0}', '\u{feff}']))
            .filter(|key| !key.is_empty())
            .map(|key| key.as_bytes().escape_ascii().to_string())
            .collect();
        prop_assert_eq!(read(&text), expected);
    }
}
