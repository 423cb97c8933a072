use std::cell::RefCell;
use std::io::{self, Read};

use proptest::prelude::*;

use super::*;
use crate::cli::lists::tests::{Stalled, Trickle, gzip, utf16, zstd};

const ONE: &str = "https://one.example/";
const TWO: &str = "https://two.example/?a=1,2;é";

/// A field's name, `--urls`, or both.
fn reading(flags: &str) -> Reading {
    let field = flags.trim_end_matches("--urls").parse().ok();
    Reading { field, urls: flags.ends_with("--urls"), keeps_records: true, ..Reading::default() }
}

#[derive(Debug, Default, PartialEq)]
struct Found {
    keys: Vec<String>,
    records: Vec<String>,
    /// What was skipped, and last, after a `!`, what ended the reading.
    notes: Vec<String>,
}

fn read_from(source: impl Read, flags: &str, chunk_bytes: usize) -> Found {
    let reading = reading(flags);
    let mut reader = RecordReader::new(source, &reading, chunk_bytes).unwrap();
    let (mut chunk, mut found, notes) = (Chunk::default(), Found::default(), RefCell::new(vec![]));
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let skip = |error: LineError| notes.borrow_mut().push(error.to_string());
    let ending = loop {
        match reader.read_or_skip(&mut chunk, Some(skip)) {
            Ok(true) => {
                found.keys.extend(chunk.lines().map(text));
                found.records.extend(chunk.header().into_iter().chain(chunk.records()).map(text));
            }
            ending => break ending.err().map(|error| format!("!{error}")),
        }
    };
    found.notes = [notes.take(), ending.into_iter().collect::<Vec<_>>()].concat();
    found
}

/// Reads a text at once and a byte at a time, which must come to the same.
#[track_caller]
fn read(text: impl AsRef<[u8]>, flags: &str) -> Found {
    let bytes = text.as_ref();
    let found = read_from(bytes, flags, 4096);
    assert_eq!(read_from(Trickle { bytes, step: 1 }, flags, 1), found);
    found
}

/// Asserts the keys of a text, however it is saved.
#[track_caller]
fn assert_keys(text: &str, flags: &str, keys: &[&str]) {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    for form in [
        text.into(),
        text.trim_end_matches('\n').into(),
        text.replace('\n', "\r").into(),
        format!("\n \n{text}\n\n").into(),
        utf16(&windows, u16::to_le_bytes),
        zstd(utf16(&windows, u16::to_be_bytes)),
        gzip(&windows),
    ] {
        let found = read(form, flags);
        assert_eq!(found.notes, [""; 0], "{text}");
        assert_eq!(found.keys, keys, "{text}");
    }
}

#[track_caller]
fn assert_notes(found: &Found, starts: &[&str]) {
    let is_alike = found.notes.iter().zip(starts).all(|(note, start)| note.starts_with(start));
    assert!(is_alike && found.notes.len() == starts.len(), "{:#?}", found.notes);
}

#[test]
fn a_table_gives_the_same_keys_however_it_was_saved() {
    for separator in [",", ";", "\t", "|"] {
        for (before, after) in [("", ""), (" ", "\u{a0} ")] {
            let row = |cells: [&str; 3]| {
                cells.map(|cell| format!("{before}{cell}{after}")).join(separator) + "\n"
            };
            let empty = row(["", "", ""]);
            let rows = [
                row(["\"Smith, J; \"\"Jo\"\"\"", ONE, "5\" disk"]),
                empty.clone(),
                row(["none", "", "x"]),
                row(["\"two\nlines\"", &format!("\"{TWO}\""), ""]),
            ]
            .concat();
            let header = row(["Name", "\"URL\"", "Notes"]);
            let declared = format!("sep={separator}\n");
            let title = row(["Our sites", "", ""]) + &empty;
            for above in ["", &declared, &title, "\"Sites, spring\n", "# From: a, b; c\n"] {
                assert_keys(&format!("{above}{header}{rows}"), "url", &[ONE, TWO]);
            }
            for above in ["", &declared, "# a comment\n"] {
                assert_keys(&format!("{above}{rows}"), "2", &[ONE, TWO]);
            }
        }
    }
}

#[test]
fn comments_and_markdown_fences_around_a_list_are_no_part_of_it() {
    for (list, flags) in [
        ("url,n\nhttps://one.example/,1", "url"),
        ("#,url\n1,https://one.example/", "url"),
        ("url\nhttps://one.example/", "url"),
        ("1,https://one.example/", "2"),
        (r#"{"url":"https://one.example/"}"#, "url"),
        ("[\n// the first\n{\"url\":\"https://one.example/\"}]", "url"),
        ("https://one.example/", "--urls"),
    ] {
        assert_keys(&format!("```text\n# Ours\n{list}\n# The end\n```\n"), flags, &[ONE]);
    }
}

#[test]
fn a_table_of_one_column_is_not_split() {
    for list in [format!("{ONE}\n{TWO}\n"), format!("\"{ONE}\"\n\"{TWO}\"\n")] {
        assert_keys(&format!("Adresse É\n{list}"), "adresse é", &[ONE, TWO]);
        assert_keys(&list, "1", &[ONE, TWO]);
    }
}

#[test]
fn a_separator_is_told_from_the_punctuation_of_urls() {
    assert_keys(
        "1;http://a/?x=1,2\n2;http://b/?x=3,4\n",
        "2",
        &["http://a/?x=1,2", "http://b/?x=3,4"],
    );
    assert_keys("1,http://a/;s=1\n", "2", &["http://a/;s=1"]);
    assert_keys("http://a/?x=1,2\tnews\n", "1", &["http://a/?x=1,2"]);
    assert_keys("http://a/,\"x;y\"\n", "1", &["http://a/"]);
    assert_notes(&read("http://a/?x=1,2;news\n", "1"), &["!its cells may be separated by ';' or"]);
    assert_keys("sep=;\nhttp://a/?x=1,2;news\n", "1", &["http://a/?x=1,2"]);
}

#[test]
fn a_missing_column_is_refused_with_the_columns_that_there_are() {
    let table = "Our sites;;\n;;\nName;Link;Owner\nA;http://a/?x=1,2,3,4;me\n";
    let expected = r#"!it has no column named "url"; its columns are "Name", "Link", "Owner"."#;
    assert_notes(&read(table, "url"), &[expected]);
    assert_notes(
        &read_from(table.as_bytes().chain(Endless::of("B;b;c\n")), "url", 99),
        &[expected],
    );
    assert_notes(&read("a,b\nc,d\n", "3"), &[r#"!it has no column 3, only 2: "a", "b""#]);
    assert_keys("", "url", &[]);
}

#[test]
fn a_bad_row_is_reported_with_its_line() {
    let found = read("n,url\r\n\"1\r\n1\",a\r\n\r\n2\r\n3,\"b\nc\"\r4,\0\n5,d", "url");
    assert_eq!(found.keys, ["a", "d"]);
    let notes = ["line 5 ends before column 2", "line 6 has a line break", "line 8 holds a NUL"];
    assert_notes(&found, &notes);
}

#[test]
fn surplus_cells_and_repeated_names_are_refused() {
    let found = read("url,n\na,b,\nc,d,e\nf,g\n", "url");
    assert_eq!(found.keys, ["a", "f"]);
    assert_notes(&found, &["line 3 has 3 cells, not 2"]);
    assert_notes(&read("url,url\na,b\n", "url"), &["!it has several columns named \"url\""]);
    assert_keys("URL,url\na,b\n", "url", &["b"]);
}

#[test]
fn tables_that_cat_joined_keep_one_header() {
    let table = "\u{feff}\"url\",n\r\n a ,\"1\n2\"\r\n# the end\r\n";
    let found = read(table.repeat(2), "url");
    assert_eq!(found.records, ["\"url\",n", " a ,\"1\n2\"", " a ,\"1\n2\""]);
}

#[test]
fn an_unclosed_quote_swallows_no_row() {
    for (rest, note) in [
        ("c,3\n", "!line 3 starts a record in which a quote is never closed"),
        ("c,\"3\"\nd,4\n", "!line 3 opens a quote that is never closed"),
    ] {
        let found = read(format!("url,n\na,1\nb,\"2\n{rest}"), "url");
        assert_eq!(found.keys, ["a"]);
        assert_notes(&found, &[note]);
    }
}

#[test]
fn json_gives_the_same_keys_however_it_is_laid_out() {
    let one = r#"{"id":-1.5e+3,"url":"no","page":{"url":" https:\/\/one.example\/"}}"#;
    let two = format!("{{\n  \"Page\": {{\n    \"URL\": \"{TWO}\"\n  }}\n}}");
    let none = r#"{"page.url":null}"#;
    for text in [
        format!("{one}\n\n{none}\n{}\n", two.replace('\n', "")),
        format!("{one}{none}\u{feff}{two}\n"),
        format!("[{one},{none},{}]\n", two.replace('\n', "")),
        format!("[\n  {one},\n  {two}\n]\n[]\n"),
    ] {
        assert_keys(&text, "page.url", &[ONE, TWO]);
    }
    assert_eq!(read(two, "page.url").records, [format!(r#"{{"Page": {{"URL": "{TWO}"}}}}"#)]);
    assert_keys(r#"[["a",10],["b",2.50]]"#, "2", &["10", "2.50"]);
    assert_keys(r#"{"links":[{"to":"a"}]}"#, "links.1.to", &["a"]);
    assert_keys(&format!("[\"one.example/\", \"{TWO}\"]"), "--urls", &[ONE, TWO]);
}

#[test]
fn a_bad_json_line_is_reported_and_the_next_is_read() {
    let lines = [
        r#"{"u":"a"}"#,
        r#"{"id":1,"page":{"u":"x"}}"#,
        r#"{"u":"#,
        r#"{"u":"b"}"#,
        r#"{"u":"cut"#,
        r#"{"u":["x"]}"#,
        r#"{"u":"x\ny"}"#,
        r#"{"u":"c"}"#,
    ];
    let found = read(lines.join("\n"), "u");
    assert_eq!(found.keys, ["a", "b", "c"]);
    let notes = [
        r#"line 2 has no field "u"; its fields are "id", "page.u""#,
        "line 3 is not valid JSON",
        "line 5 is not valid JSON",
        "line 6 has no text in \"u\"",
        "line 7 has a line break",
    ];
    assert_notes(&found, &notes);
    assert_notes(&read(lines[0], "--urls"), &["line 1 is a JSON record: use --field"]);
}

#[test]
fn a_broken_array_keeps_the_records_before_the_fault() {
    for (rest, note) in [
        ("", "!the JSON array is never closed"),
        ("{\"u\":", "!line 2 starts a record in which a bracket"),
        ("{\n\"u\" 1},\n{\"u\":\"b\"}]", "!line 3 is not valid JSON"),
    ] {
        let found = read(format!("[{{\"u\":\"a\"}},\n{rest}"), "u");
        assert_eq!(found.keys, ["a"]);
        assert_notes(&found, &[note]);
    }
}

#[test]
fn a_list_of_urls_loses_its_comments_and_names_its_bad_lines() {
    let list = format!("# Spring\n\n one.example/ # weekly\n#{ONE}\n{TWO}\u{feff}{ONE}#top\n");
    assert_keys(&list, "--urls", &[ONE, TWO, &format!("{ONE}#top")]);
    assert_keys("rank,site\n1,one.example/\n2,#closed.example\n", "site --urls", &[ONE]);
    let found = read(format!("/about\r\n\r\n{ONE}\r\nsee below"), "--urls");
    assert_eq!(found.keys, [ONE]);
    assert_notes(&found, &["line 1 has \"/about\", which is not", "line 4 has \"see below\""]);
}

#[test]
fn a_sitemap_gives_its_pages_and_nothing_else() {
    let sitemap = format!(
        r#"<?xml version="1.0" encoding="UTF-16"?>
<?xml-stylesheet href="a.xsl"?><!-- <url><loc>https://no.example/</loc></url> -->
<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9" xmlns:i="i">
  <url><i:image><i:loc>https://no.example/</i:loc></i:image><loc>
    {ONE}
  </loc><i:loc>https://no.example/</i:loc><link href="https://no.example/?a>b"/></url>
  <url><lastmod>2024-05-01</lastmod><loc><![CDATA[{TWO}]]></loc></url>
  <url><loc>{ONE}?a&amp;b&#38;c&#x26;d&e</loc></url>
</urlset>
"#
    );
    assert_keys(&sitemap, "--urls", &[ONE, TWO, &format!("{ONE}?a&b&c&d&e")]);
    let prefixed = format!("<s:urlset xmlns:s='s'><s:url><s:loc>{ONE}</s:loc></s:url></s:urlset>");
    assert_keys(&prefixed.repeat(2), "--urls", &[ONE, ONE]);
    assert_keys("<urlset/>", "--urls", &[]);
}

#[test]
fn other_xml_is_refused_with_what_it_is() {
    for (text, flags, note) in [
        ("<sitemapindex><sitemap><loc>http://a.example/", "--urls", "!this is a sitemap index"),
        ("<!DOCTYPE html>\n<html>", "--urls", "!this is a web page"),
        ("<?xml version='1.0'?><rss>", "--urls", "!this is no sitemap: its root is \"rss\""),
        ("<urlset>", "loc", "!this is XML"),
        ("<urlset>\n", "--urls", "!the sitemap's <urlset> is never closed"),
        ("<urlset>\n<url><loc>http://a.example/", "--urls", "!line 2 starts a record in which"),
        ("<urlset>\n<url><loc>\n</url>", "--urls", "!line 3 is not valid XML"),
        ("<urlset>\n<url></url></urlset>", "--urls", "line 2 has a <url> with 0 <loc>"),
    ] {
        let found = read(text, flags);
        assert_eq!(found.keys, [""; 0]);
        assert_notes(&found, &[note]);
    }
}

#[test]
fn stray_text_in_a_sitemap_gets_one_message_whatever_it_holds() {
    for stray in [&b"a>b"[..], b"a>\xE9>", b"\xE9", b"&amp;"] {
        let found = read([b"<urlset>\n", stray, b"</urlset>"].concat(), "--urls");
        assert_notes(&found, &["!line 2 has text or an end tag outside any <url>"]);
    }
}

#[test]
fn an_entity_that_a_sitemap_declares_is_not_expanded() {
    let sitemap = format!(
        "<!DOCTYPE urlset [<!ENTITY outer SYSTEM \"Cargo.toml\"><!ENTITY inner \"x\">]>\n<urlset>\n\
         <url><loc>{ONE}&outer;</loc></url>\n<url><loc>{ONE}&inner;</loc></url>\n\
         <url><loc>{ONE}</loc></url></urlset>"
    );
    let found = read(sitemap, "--urls");
    assert_eq!(found.keys, [ONE]);
    assert_notes(&found, &["line 3 uses the entity \"outer\"", "line 4 uses the entity \"inner\""]);
}

/// Repeats a text, and fails the test if far more than one record's limit is read.
struct Endless {
    text: &'static str,
    given: usize,
}

impl Endless {
    fn of(text: &'static str) -> Self {
        Self { text, given: 0 }
    }
}

impl Read for Endless {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.text.bytes().cycle().skip(self.given % self.text.len());
        buffer.iter_mut().zip(bytes).for_each(|(place, byte)| *place = byte);
        self.given += buffer.len();
        assert!(self.given < 3 * MAX_LINE_BYTES, "it went on reading");
        Ok(buffer.len())
    }
}

#[test]
fn a_record_without_end_is_refused_at_the_limit() {
    for (start, repeated, flags) in [
        ("url,n\na,\"", "b,c\n", "url"),
        ("url,n\n", ",", "url"),
        ("[\n", "[", "url"),
        ("[\n", "{\"a\":\n", "url"),
        ("{\"url\":1}\n", "{\"a\":", "url"),
        ("<urlset>\n<url>", "<a>", "--urls"),
        ("<urlset>\n<url><loc>", "a", "--urls"),
        ("<urlset>\n<!--", "a>", "--urls"),
        ("a.example\n", "a", "--urls"),
    ] {
        let (source, reading) = (start.as_bytes().chain(Endless::of(repeated)), reading(flags));
        let mut reader = RecordReader::new(source, &reading, 64 << 10).unwrap();
        let mut read = || reader.read_or_skip(&mut Chunk::default(), None::<fn(LineError)>);
        let error = read().and_then(|_| read()).unwrap_err().to_string();
        assert!(error.starts_with("line 2 ") && error.contains("limit of 4 MiB"), "{error}");
    }
}

#[test]
fn the_limit_is_exact_and_a_long_line_can_be_skipped() {
    let longest = "x".repeat(MAX_LINE_BYTES - 2);
    let table = format!("u,n\na,{longest}\r\nb,x{longest}\r\nc,{longest}{longest}{longest}\nd,");
    let found = read_from(table.as_bytes(), "u", 64 << 10);
    assert_eq!(found.keys, ["a", "d"]);
    assert_notes(&found, &["line 3 is over the limit", "line 4 is over the limit"]);
}

#[test]
fn a_list_longer_than_the_limit_streams_even_on_one_line() {
    let url = format!("{ONE}{}", "x".repeat(1000));
    for (start, record, end, flags) in [
        ("[", format!("{{\"u\":\"{url}\"}},"), "]", "u"),
        ("<urlset>", format!("<url><loc>{url}</loc></url>"), "</urlset>", "--urls"),
    ] {
        let list = [start, &record.repeat(5000), end].concat();
        let found = read_from(list.as_bytes(), flags, 64 << 10);
        assert_eq!((found.keys.len(), found.notes), (5000, vec![]));
    }
}

#[test]
fn a_whole_record_is_handed_over_without_another_read() {
    for (start, flags) in [
        ("n,u\n1,a.example\n", "u --urls"),
        ("{\"u\":\"a.example\"}\n", "u --urls"),
        ("a.example\n", "--urls"),
        ("<urlset>\n<url><loc>a.example</loc></url>", "--urls"),
    ] {
        let (mut chunk, reading) = (Chunk::default(), reading(flags));
        let mut reader = RecordReader::new(start.as_bytes().chain(Stalled), &reading, 99).unwrap();
        assert!(reader.read_or_skip(&mut chunk, None::<fn(LineError)>).unwrap());
        assert_eq!(chunk.lines().collect::<Vec<_>>(), [b"https://a.example"]);
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(1000))]

    #[test]
    fn tables_do_not_depend_on_how_reads_are_cut(
        text in "(u|a|,|;|\t|\"| |\r|\n|#|sep=|\u{feff}){0,30}",
        field in "u|1|2",
    ) {
        read(text, &field);
    }

    #[test]
    fn no_guess_panics_or_gives_a_blank_key(
        text in "(url|http://a.bc/|a.bc|é|,|;|\t|\"| |\r|\n|\n|#|sep=|\u{200b}|\\{\"u\":|\\}){0,30}",
        urls: bool,
    ) {
        let reading = Reading { guesses: true, urls, ..Reading::default() };
        let mut reader = RecordReader::new(text.as_bytes(), &reading, 99).unwrap();
        let mut chunk = Chunk::default();
        while reader.read_or_skip(&mut chunk, Some(drop)).unwrap_or(false) {
            prop_assert!(chunk.lines().all(|key| !key.is_empty() && trim(key) == key));
        }
    }

    #[test]
    fn json_does_not_depend_on_how_reads_are_cut(
        text in r#"(\{"u":|\[\{)(\{"u":|"é"|"|\{|\}|\}|\[|\]|,|1|-|\.|e|true|/| |\n|\u{feff}){0,20}"#,
    ) {
        read(text, "u");
    }

    #[test]
    fn sitemaps_do_not_depend_on_how_reads_are_cut(
        text in "<urlset>(<url><loc>|</loc></url>|é.example|&|amp;|<|>|!|--|\"|\n|</urlset>){0,20}",
    ) {
        read(text, "--urls");
    }
}
