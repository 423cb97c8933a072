//! Real pages, with their links turned to this web and a sentence of their own.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::Settings;
use crate::hosts::Host;

const MOST_TEMPLATES: usize = 200;
/// Each page is the first to link to so many. Its other links lead where its neighbours' do.
const CHILDREN: u32 = 8;
/// Of those, one in so many leads to another host.
const LINKS_PER_FOREIGN: u32 = 10;
const LINK_BYTES: usize = 8;
/// It goes into 60 MB 59 times, so that evenly spaced samples of a file differ.
const NOISE_BYTES: usize = 1_016_944;

pub struct Pages {
    templates: Vec<Template>,
    port: u16,
    pub noise: Vec<u8>,
}

/// The stretches of a page between its links, each with the number of the link that follows it.
struct Template(Vec<(String, Option<u32>)>);

impl Template {
    fn of(page: &str) -> Self {
        // Nothing else may lead anywhere.
        let page = [" src=", "-src=", "srcset=", "url(", "http-equiv", "<base"]
            .iter()
            .fold(page.to_owned(), |page, word| page.replace(word, &word.replace(['r', 'e'], "x")));
        let (mut rest, mut stretches, mut numbers) = (&*page, Vec::new(), HashMap::new());
        while let Some((before, after)) = rest.split_once("href=\"") {
            let (target, after) = after.split_once('"').unwrap_or_default();
            let is_link = before.rsplit('<').next().is_some_and(|tag| tag.starts_with("a "));
            stretches.push(match target.split('#').next().unwrap_or_default() {
                _ if !is_link => (format!("{before}hxef=\"{target}\""), None),
                "" => (format!("{before}href=\"{target}\""), None),
                target => {
                    let next = numbers.len() as u32 + 1;
                    (format!("{before}href=\""), Some(*numbers.entry(target).or_insert(next)))
                }
            });
            rest = after;
        }
        stretches.push((rest.into(), None));
        Self(stretches)
    }
}

fn list(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    folder.read_dir()?.try_for_each(|entry| match entry?.path() {
        path if path.is_dir() => list(&path, files),
        path => {
            files.extend(path.extension().is_some_and(|it| it == "html").then_some(path));
            Ok(())
        }
    })
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Pages {
    pub fn read(settings: &Settings, port: u16) -> io::Result<Self> {
        let mut files = Vec::new();
        list(&settings.bodies, &mut files)?;
        files.sort_by_cached_key(|path| hash(path.strip_prefix(&settings.bodies).ok()));
        let is_near = |bytes: usize| bytes.abs_diff(settings.size) < settings.size / 10;
        // Its links become shorter.
        let may_be_near = |path: &&PathBuf| {
            path.metadata()
                .is_ok_and(|file| (1..3).contains(&(file.len() as usize / settings.size)))
        };
        let texts =
            files.iter().filter(may_be_near).filter_map(|it| std::fs::read_to_string(it).ok());
        let templates: Vec<_> = (texts.map(|text| Template::of(&text)))
            .filter(|template| template.0.iter().any(|&(_, link)| link == Some(CHILDREN)))
            .filter(|template| is_near(template.0.iter().map(|it| it.0.len() + LINK_BYTES).sum()))
            .take(MOST_TEMPLATES)
            .collect();
        if templates.is_empty() {
            return Err(io::Error::other("--bodies has no page of about --size"));
        }
        let noise = (0..NOISE_BYTES / 8).flat_map(|it| hash(it).to_le_bytes()).collect();
        Ok(Self { templates, port, noise })
    }

    /// Its start, and how often the noise follows that.
    pub fn response(&self, host: Host, page: u32, settings: &Settings) -> (Vec<u8>, usize) {
        let own = hash((host.0, page));
        let word =
            |number: u64| hash((own, number)).to_le_bytes().map(|it| char::from(b'a' + it % 26));
        let words: Vec<_> = (0..12).map(|number| String::from_iter(word(number))).collect();
        let mut body = Vec::with_capacity(2 * settings.size);
        let (kind, repeats) = match settings.file_size {
            Some(bytes) => ("application/octet-stream", bytes / NOISE_BYTES),
            None => ("text/html; charset=utf-8", 0),
        };
        let Template(stretches) = &self.templates[own as usize % self.templates.len()];
        for (stretch, link) in stretches.iter().filter(|_| repeats == 0) {
            body.extend_from_slice(stretch.as_bytes());
            let _ = match *link {
                Some(link) if link > CHILDREN && link % LINKS_PER_FOREIGN == 0 => {
                    let other = Host((hash((host.0, link)) % u64::from(settings.hosts)) as u32);
                    match settings.tls {
                        Some(_) => {
                            write!(body, "https://h{}.web.test:{}/p/0\"", other.0, self.port)
                        }
                        None => write!(body, "http://{}:{}/p/0\"", other.address(), self.port),
                    }
                }
                Some(link) => write!(body, "/p/{}\"", (page * CHILDREN + link) % settings.pages),
                None => Ok(()),
            };
        }
        let _ = write!(body, "<p>{}</p>", words.join(" "));
        let cookie = match page == 0 && host.0.is_multiple_of(3) {
            true => format!("Set-Cookie: visitor={own:x}; Path=/\r\n"),
            false => String::new(),
        };
        let length = body.len() + repeats * NOISE_BYTES;
        let head = format!(
            "HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\n{cookie}Content-Length: {length}\r\n\r\n"
        );
        ([head.as_bytes(), &body].concat(), repeats)
    }
}
