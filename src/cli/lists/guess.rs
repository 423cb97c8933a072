//! What a list is, where no flag says so. The only evidence is where its web addresses stand.

use bstr::ByteSlice;

use super::address::{after_scheme, web_address, without_padding};
use super::clean::{is_comment, trim};

/// How many lines of a list are looked at, and how much of each.
const SAMPLE_LINES: usize = 10;
const SAMPLE_LINE_BYTES: usize = 1024;
pub(super) const SEPARATORS: [u8; 4] = *b",;\t|";
/// What the header of a column of addresses usually says.
const HEADER_WORDS: [&str; 7] = ["url", "uri", "link", "address", "domain", "site", "website"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    Table,
    Addresses,
    Keys,
}

/// Judges a text by the first lines that have arrived. `None` if the next one may show a table.
pub(super) fn shape(text: &[u8], is_all: bool) -> Option<Shape> {
    let lines = text[..text.rfind_byteset(b"\r\n").unwrap_or(0)].split(|b| b"\r\n".contains(b));
    let lines = lines.map(|line| trim(&line[..line.len().min(SAMPLE_LINE_BYTES)]));
    let lines = lines.filter(|line| !line.is_empty() && !is_comment(line));
    let lines: Vec<_> = lines.take(SAMPLE_LINES).collect();
    let pairs = || lines.iter().zip(lines.iter().skip(1));
    let is_even = lines.len() > 1 && pairs().all(|(above, line)| is_as_wide(above, line));
    let is_table = lines.first().is_some_and(|line| cells(line).any(is_url_name))
        || lines.iter().any(|line| is_row(line) || (is_even && ends_a_cell(line)))
        || pairs().any(|(above, line)| is_header_of(above, line));
    let may_be_header = |line| cells(line).count() > 1 && !is_address(line);
    match lines[..] {
        _ if is_table => Some(Shape::Table),
        [only] if !is_all && (may_be_header(only) || ends_a_cell(only)) => None,
        _ if lines.iter().any(|line| is_url(line)) => Some(Shape::Addresses),
        [.., last] if !is_all && lines.len() < SAMPLE_LINES && names_addresses(last) => None,
        _ => Some(Shape::Keys),
    }
}

/// The columns of URLs. If there is none and `takes_hosts`, those of bare hosts.
pub(super) fn address_columns(rows: &[Vec<Vec<u8>>], takes_hosts: bool) -> Vec<usize> {
    let columns = |holds: fn(&[u8]) -> bool| {
        let has = |&column: &usize| rows.iter().filter_map(|row| row.get(column)).any(|c| holds(c));
        (0..rows.iter().map(Vec::len).max().unwrap_or(0)).filter(has).collect::<Vec<_>>()
    };
    let urls = columns(|cell| is_url(cell) || is_url_name(cell));
    if urls.is_empty() && takes_hosts { columns(is_address) } else { urls }
}

/// Which row is the header: it has a name above the first address of some column.
pub(super) fn header(rows: &[Vec<Vec<u8>>], wanted: usize) -> Option<usize> {
    address_columns(rows, true).into_iter().find_map(|column| {
        let cells = rows.iter().map(|row| row.get(column).filter(|_| row.len() > wanted));
        let cells: Vec<_> = cells.map(|cell| cell.map_or(&[][..], Vec::as_slice)).collect();
        let first = cells.iter().position(|cell| is_address(cell)).unwrap_or(cells.len());
        let above = |is: fn(&[u8]) -> bool| cells[..first].iter().rposition(|cell| is(cell));
        // Any word will do where it would otherwise be taken for a URL.
        let is_urls = column == wanted && cells.get(first).is_some_and(|cell| is_url(cell));
        above(names_addresses).or_else(|| above(is_name).filter(|_| is_urls))
    })
}

/// Whether a line is no address as a whole, and one of its cells is.
pub(super) fn is_row(line: &[u8]) -> bool {
    let has_plain_host = |rest: &[u8]| rest.find_byteset(b"/,;|").is_none_or(|at| rest[at] == b'/');
    match web_address(line) {
        Ok(_) => false,
        // A URL with a blank in it, as in `?q=a b,c`, is still no row.
        Err(_) if after_scheme(line).is_some_and(has_plain_host) => line.contains(&b'\t'),
        Err(_) => cells(line).any(is_address),
    }
}

/// Whether a line of names stands above an address, as `url,topic` may.
fn is_header_of(above: &[u8], line: &[u8]) -> bool {
    let is_names = !above.contains(&b':') && !is_address(above) && is_as_wide(above, line);
    (is_names || names_addresses(above)) && (is_url(line) || is_address(line))
}

fn is_as_wide(one: &[u8], other: &[u8]) -> bool {
    let count = |line, mark| memchr::memchr_iter(mark, line).count();
    SEPARATORS.iter().any(|&mark| one.contains(&mark) && count(one, mark) == count(other, mark))
}

/// As in `https://a.example/,news` or `https://a.example/b;;`, but not in `/;jsessionid=1`.
fn ends_a_cell(line: &[u8]) -> bool {
    let Some(rest) = after_scheme(line) else { return false };
    let (cell, others) = rest.split_at(rest.find_byteset(b",;").unwrap_or(0));
    without_padding(line) != line || (cell.ends_with(b"/") && !others.contains(&b'='))
}

fn cells(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(|byte| SEPARATORS.contains(byte)).map(|cell| trim(cell).trim_with(|c| c == '"'))
}

fn names_addresses(text: &[u8]) -> bool {
    let is_known = |word: &[u8]| {
        HEADER_WORDS
            .iter()
            .any(|known| matches!(word.strip_prefix(known.as_bytes()), Some(b"" | b"s")))
    };
    is_name(text) && text.to_ascii_lowercase().fields_with(|c| !c.is_alphabetic()).any(is_known)
}

fn is_name(text: &[u8]) -> bool {
    !text.is_empty() && text.find_byteset(b"/.0123456789").is_none()
}

fn is_url_name(text: &[u8]) -> bool {
    text.eq_ignore_ascii_case(b"url")
}

fn is_url(text: &[u8]) -> bool {
    after_scheme(text).is_some()
}

fn is_address(text: &[u8]) -> bool {
    matches!(web_address(text), Ok(Some(_)))
}
