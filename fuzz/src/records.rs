//! Any bytes as a table, JSON, a sitemap or a list of URLs: the keys and errors do not depend on
//! how reads are cut. And any keys, saved as a table, come back as they were.

use std::cell::RefCell;
use std::io::Read;

use seenlog::internals::{Chunk, Reading, RecordReader};

use crate::input::Input;
use crate::lines::Trickle;

const FIELDS: [Option<&str>; 5] = [None, Some("u"), Some("1"), Some("2"), Some("p.u")];
/// Each takes the fuzzer past the opening of a format.
const STARTS: [&str; 8] = [
    " ",
    "n,u\n",
    "sep=;\n",
    "{\"u\":",
    "[{\"p\":{\"u\":\"",
    "<urlset>",
    "<urlset><url><loc>http://a.bc/",
    "https://a.bc/",
];

/// The keys, and apart from them the errors.
fn read(source: impl Read, reading: &Reading, chunk_bytes: usize) -> (Vec<Vec<u8>>, Vec<String>) {
    let mut reader = RecordReader::new(source, reading, chunk_bytes).unwrap();
    let (mut chunk, mut keys, errors) = (Chunk::default(), Vec::new(), RefCell::new(Vec::new()));
    let note = |error| errors.borrow_mut().push(format!("{error}"));
    while reader.read_or_skip(&mut chunk, Some(note)).map_err(note) == Ok(true) {
        assert_eq!(chunk.records().len(), chunk.lines().len());
        keys.extend(chunk.lines().map(<[u8]>::to_vec));
    }
    (keys, errors.take())
}

fn reading(field: Option<&str>, urls: bool) -> Reading {
    let field = field.map(|name| name.parse().unwrap());
    Reading { field, urls, keeps_records: true, ..Reading::default() }
}

pub fn check(data: &[u8]) {
    let input = &mut Input(data);
    let [choice, start, step, chunk_bytes] = [(); 4].map(|()| usize::from(input.byte()));
    let field = FIELDS[choice % FIELDS.len()];
    let reading = reading(field, field.is_none() || choice >= 128);
    let text = [STARTS[start % STARTS.len()].as_bytes(), input.0].concat();

    let (keys, errors) = read(&text[..], &reading, 4096);
    for key in &keys {
        assert!(!key.is_empty() && key.trim_ascii() == key, "{key:?}");
        assert!(!key.iter().any(|byte| b"\0\r\n".contains(byte)), "{key:?}");
        assert!(!reading.urls || key[..4].eq_ignore_ascii_case(b"http"), "{key:?}");
    }
    assert_eq!(read(Trickle(&text, step % 16 + 1), &reading, chunk_bytes), (keys, errors));
    // A guess rests on what has arrived, so it may depend on how reads are cut.
    let guessing = Reading { guesses: true, urls: choice >= 128, ..Reading::default() };
    for key in read(Trickle(&text, step + 1), &guessing, chunk_bytes).0 {
        assert!(!key.is_empty() && key.trim_ascii() == key, "{key:?}");
        assert!(!key.iter().any(|byte| b"\0\r\n".contains(byte)), "{key:?}");
    }
    check_saved_table(input.0, b",;\t"[start % 3]);
}

/// Saves the text as the second cell of each row, and as a part of the key beside it.
fn check_saved_table(text: &[u8], separator: u8) {
    let quote = |cell: &[u8]| {
        let parts = Vec::from_iter(cell.split(|&byte| byte == b'"'));
        [&b" \""[..], &parts.join(&b"\"\""[..]), b"\" "].concat()
    };
    let (mut table, mut keys) = (vec![b'u', separator, b'n', b'\n'], Vec::new());
    for note in text.split(|&byte| byte == 0) {
        let inside = note.iter().filter(|byte| !b"\r\n".contains(byte));
        let key = Vec::from_iter(b"<".iter().chain(inside).chain(b">").copied());
        table.extend([quote(&key), vec![separator], quote(note), b"\r\n".to_vec()].concat());
        keys.push(key);
    }
    assert_eq!(read(&table[..], &reading(Some("u"), false), 64), (keys, Vec::new()));
}
