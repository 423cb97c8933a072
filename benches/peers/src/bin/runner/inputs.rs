//! The inputs: generated URLs, and the links of the toolchain's documentation.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use url::Url;

const SECTIONS: [&str; 8] =
    ["news", "products", "blog/archive", "wiki", "forum/thread", "docs", "category/sale", "people"];
const SLUGS: &str = "how-the-quick-brown-fox-jumps-over-a-lazy-dog-and-other-stories-of-the-web";
pub const DOCS: &str = "https://doc.rust-lang.org/";
pub const HOSTS: u64 = 100_000;

/// Scatters numbers: the output function of SplitMix64.
pub fn scatter(number: u64) -> u64 {
    let mut bits = number.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

/// Appends URL number `id`. Different numbers give different URLs, of about 75 bytes.
pub fn append_url(text: &mut Vec<u8>, id: u64) {
    append_url_on_host(text, id, scatter(id) % HOSTS);
}

pub fn append_url_on_host(text: &mut Vec<u8>, id: u64, host: u64) {
    let [.., section, slug_start, slug_length] = scatter(id).to_le_bytes().map(usize::from);
    let mut digits = itoa::Buffer::new();
    text.extend_from_slice(b"https://www.site");
    text.extend_from_slice(digits.format(host).as_bytes());
    text.extend_from_slice(b".example/");
    text.extend_from_slice(SECTIONS[section % SECTIONS.len()].as_bytes());
    text.push(b'/');
    text.extend_from_slice(&SLUGS.as_bytes()[slug_start % 16..][..5 + slug_length % 40]);
    text.push(b'/');
    text.extend_from_slice(digits.format(id).as_bytes());
    text.extend_from_slice(b".html");
}

/// What a page's completion gives: 40 bytes that differ throughout from one page to the next.
pub fn result(page: u64) -> [u8; 40] {
    let words = [0, 1, 2, 3, 4].map(|word| scatter(page << 3 | word).to_le_bytes());
    words.as_flattened().as_chunks().0[0].map(|byte| b"0123456789abcdef"[usize::from(byte % 16)])
}

pub fn urls(ids: impl IntoIterator<Item = u64>) -> Vec<Vec<u8>> {
    let url = |id| {
        let mut text = Vec::with_capacity(112);
        append_url(&mut text, id);
        text
    };
    ids.into_iter().map(url).collect()
}

/// The URL numbers of a crawl in which half the lines are new: 0, 1, 2 and so on. Each of the
/// others repeats any earlier URL with equal chance, which is the worst case for a cache.
fn half_new(lines: u64) -> impl Iterator<Item = u64> {
    (0..lines).map(|line| {
        let pair = line / 2;
        // Which of a pair is the new one is random, or a branch predictor would learn it.
        let new_line = if pair == 0 { 0 } else { scatter(!pair) % 2 };
        if line % 2 == new_line { pair } else { scatter(line << 20) % pair.max(1) }
    })
}

pub fn write_urls(ids: impl IntoIterator<Item = u64>, output: &mut dyn Write) -> io::Result<()> {
    write_urls_on_hosts(ids, HOSTS, output)
}

fn write_urls_on_hosts(
    ids: impl IntoIterator<Item = u64>,
    hosts: u64,
    output: &mut dyn Write,
) -> io::Result<()> {
    let mut text = Vec::new();
    for id in ids {
        append_url_on_host(&mut text, id, scatter(id) % hosts);
        text.push(b'\n');
        if text.len() >= 1 << 20 {
            output.write_all(&text)?;
            text.clear();
        }
    }
    output.write_all(&text)
}

pub fn lines(text: &[u8]) -> Vec<&[u8]> {
    text.strip_suffix(b"\n").unwrap_or(text).split(|&byte| byte == b'\n').collect()
}

/// A file of `lines` generated lines, half of them new.
pub fn generated(folder: &Path, lines: u64) -> Result<PathBuf> {
    generated_on_hosts(folder, lines, HOSTS)
}

pub fn generated_on_hosts(folder: &Path, lines: u64, hosts: u64) -> Result<PathBuf> {
    ensure!(lines.is_multiple_of(2), "half of {lines} lines cannot be new");
    let path = folder.join(format!("generated-{lines}-on-{hosts}.txt"));
    cached(path, |output| Ok(write_urls_on_hosts(half_new(lines), hosts, output)?))
}

/// A file of every `href` in the toolchain's HTML pages, each resolved against its page.
pub fn docs_links(folder: &Path) -> Result<PathBuf> {
    cached(folder.join("docs-links.txt"), |output| {
        for_each_docs_page(|_, links| {
            Ok(links.iter().try_for_each(|it| writeln!(output, "{it}"))?)
        })
    })
}

/// Shows each of the toolchain's HTML pages to `take`, with its links.
pub fn for_each_docs_page(mut take: impl FnMut(Url, Vec<Url>) -> Result<()>) -> Result<()> {
    let sysroot = Command::new("rustc").args(["--print", "sysroot"]).output()?.stdout;
    let html = Path::new(String::from_utf8(sysroot)?.trim()).join("share/doc/rust/html");
    ensure!(html.is_dir(), "no {}: run `rustup component add rust-docs`", html.display());
    walk(&html, &Url::parse(DOCS)?, &mut take)
}

fn walk(
    folder: &Path,
    address: &Url,
    take: &mut dyn FnMut(Url, Vec<Url>) -> Result<()>,
) -> Result<()> {
    let mut entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        let name = entry.file_name().to_string_lossy().into_owned();
        if entry.file_type()?.is_dir() {
            walk(&entry.path(), &address.join(&format!("./{name}/"))?, take)?;
        } else if name.ends_with(".html") {
            let (page, html) = (address.join(&format!("./{name}"))?, fs::read(entry.path())?);
            let link = |href| page.join(&html_escape::decode_html_entities(href)).ok();
            let links = hrefs(&html).filter_map(link).collect();
            take(page, links)?;
        }
    }
    Ok(())
}

/// The pages are generated, and always quote an attribute this way.
fn hrefs(html: &[u8]) -> impl Iterator<Item = &str> {
    const OPENING: &[u8] = b"href=\"";
    memchr::memmem::find_iter(html, OPENING).filter_map(|start| {
        let value = &html[start + OPENING.len()..];
        str::from_utf8(&value[..memchr::memchr(b'"', value)?]).ok()
    })
}

/// Writes the file unless an earlier run did. It is synced, so that no timed run pays for it.
fn cached(path: PathBuf, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<PathBuf> {
    if !path.exists() {
        eprintln!("writing {}", path.display());
        let partial = path.with_extension("partial");
        let mut output = BufWriter::new(File::create(&partial)?);
        write(&mut output).with_context(|| format!("cannot write {}", partial.display()))?;
        output.into_inner()?.sync_all()?;
        fs::rename(partial, &path)?;
    }
    Ok(path)
}
