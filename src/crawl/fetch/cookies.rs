//! Keeps a crawl's cookies in its store, as values.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use http::HeaderValue;
use http::header::GetAll;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use url::Url;

use super::http::Jar;
use crate::crawl::urls::{host_of, is_within};
use crate::{Digest, Result, Store};

/// The number of a part of the jar follows it, or else [`IMPORT`].
const VALUE_PREFIX: &str = "crawl:cookies:";
const IMPORT: &str = "crawl:cookies:imported";
/// Longer than what a listing of values shows of each.
const WARNING: &[u8] = b"# These are the cookies of a crawl. They may be as good as a password.\n";
const FILE_LIMIT_BYTES: u64 = 4 << 20;

/// The text of a file that is known to be readable.
pub struct CookieFile(Vec<u8>);

impl CookieFile {
    pub fn read(path: &Path) -> Result<Self, String> {
        let refuse = |cause| format!("cannot use the cookies in {}: {cause}", path.display());
        let mut text = Vec::new();
        let read = File::open(path)
            .and_then(|file| file.take(FILE_LIMIT_BYTES + 1).read_to_end(&mut text));
        match read.map_err(|error| refuse(format!("{error}: check the path")))? as u64 {
            ..=FILE_LIMIT_BYTES => {
                Jar::default().import(&text).map_err(|it| refuse(it.to_string()))?
            }
            _ => return Err(refuse("it is over 4 MiB: export only the site's own cookies".into())),
        };
        Ok(Self(text))
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Import {
    /// Of the last file. The same file again must not undo what the site has set since.
    digest: [u8; 16],
    /// Those of all the files. The user is taken to be logged in there.
    domains: Vec<String>,
}

pub struct Cookies<'a> {
    pub jar: Jar,
    store: &'a Store,
    domains: Vec<String>,
    /// The digest of each part as this process last saved or loaded it.
    known: [Mutex<Digest>; Jar::PARTS],
}

impl<'a> Cookies<'a> {
    pub fn open(store: &'a Store, file: Option<CookieFile>) -> Result<Self> {
        let known = std::array::from_fn(|_| Mutex::default());
        let cookies = Self { jar: Jar::default(), store, domains: Vec::new(), known };
        let mut import = Import::default();
        for value in store.values(VALUE_PREFIX) {
            let (name, value) = value?;
            match name.strip_prefix(VALUE_PREFIX).map(str::parse) {
                Some(Ok(part @ ..Jar::PARTS)) => cookies.load(part, &value),
                _ if name == IMPORT => import = serde_json::from_slice(&value).unwrap_or_default(),
                _ => {}
            }
        }
        let is_new = |CookieFile(text): &CookieFile| Digest::of(text).to_bytes() != import.digest;
        if let Some(CookieFile(text)) = file.filter(is_new) {
            import.digest = Digest::of(&text).to_bytes();
            import.domains.extend(cookies.jar.import(&text).into_iter().flatten());
            import.domains.sort_unstable();
            import.domains.dedup();
            cookies.save()?;
            store.set_value(
                IMPORT,
                serde_json::to_vec(&import).expect("it has only names as keys"),
            )?;
        }
        Ok(Self { domains: import.domains, ..cookies })
    }

    pub fn has_session(&self, url: &Url) -> bool {
        let host = host_of(url).trim_matches(['[', ']']);
        let is_under =
            |domain: &str| domain.strip_prefix('.').is_some_and(|it| is_within(host, it));
        self.domains.iter().any(|domain| domain == host || is_under(domain))
    }

    /// The cookies for a URL: those that were `given` in a header, and the jar's of other names.
    pub fn header(&self, url: &Url, given: GetAll<HeaderValue>) -> Option<HeaderValue> {
        fn pairs(header: &HeaderValue) -> impl Iterator<Item = &[u8]> {
            header.as_bytes().split(|&byte| byte == b';').map(<[u8]>::trim_ascii)
        }
        let name = |pair: &[u8]| pair.split(|&byte| byte == b'=').next().map(<[u8]>::to_vec);
        let own = self.jar.header(url)?;
        let mut all: Vec<_> = given.iter().flat_map(pairs).collect();
        let names: Vec<_> = all.iter().map(|pair| name(pair)).collect();
        all.extend(pairs(&own).filter(|pair| !names.contains(&name(pair))));
        HeaderValue::from_bytes(&all.join(&b"; "[..])).ok()
    }

    pub fn save(&self) -> Result<()> {
        (0..Jar::PARTS).try_for_each(|part| self.save_part(part))
    }

    /// Saves the cookies for this URL.
    pub fn save_for(&self, url: &Url) -> Result<()> {
        self.save_part(Jar::part_of(url))
    }

    fn save_part(&self, part: usize) -> Result<()> {
        let mut known = self.known[part].lock();
        let Some(cookies) = self.jar.take_changed(part) else { return Ok(()) };
        let value = [WARNING, &cookies].concat();
        self.store.set_value(&value_name(part), &value)?;
        *known = Digest::of(value);
        Ok(())
    }

    /// Takes in the cookies for this URL that another process has saved.
    pub fn reload(&self, url: &Url) -> Result<()> {
        let part = Jar::part_of(url);
        self.store.value(&value_name(part)).map(|value| self.load(part, &value.unwrap_or_default()))
    }

    fn load(&self, part: usize, value: &[u8]) {
        let (mut known, digest) = (self.known[part].lock(), Digest::of(value));
        if std::mem::replace(&mut *known, digest) != digest {
            self.jar.load(value.strip_prefix(WARNING).unwrap_or_default());
        }
    }
}

fn value_name(part: usize) -> String {
    format!("{VALUE_PREFIX}{part:02}")
}

pub fn forget_cookies(store: &Store) -> Result<()> {
    store.values(VALUE_PREFIX).try_for_each(|value| store.remove_value(&value?.0))
}
