//! A page, read back from the archive.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use url::Url;

use super::folders::{archives_in, known_folders};
use super::outcome::{Outcome, Place};
use super::reading::{Head, damaged, read_head_at, scan};
use super::records::digest;
use super::{cannot, index};
use crate::crawl::extract;
use crate::crawl::fetch::Response;
use crate::crawl::urls::{key_of, web_url};
use crate::worker::{WorkError, is_growing};
use crate::{Error, Store};

/// Where decompression stops, if the history does not give the page's size.
const LARGEST_CONTENT_BYTES: usize = 1 << 30;
const NAME_THE_FOLDER: &str = "name the folder that has the archive with --warc";

type Result<T> = std::result::Result<T, WorkError>;

/// A server's answer, as a crawl last saved it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SavedPage {
    /// The HTTP status. After a 304, it is that of the response which still holds.
    pub status: u16,
    /// Such as `text/html`.
    pub media_type: Option<String>,
    /// Where it leads, if it is a redirect.
    pub location: Option<String>,
    /// The body, decompressed.
    pub content: Vec<u8>,
    /// Whether the content was cut off at [`Crawl::max_size`](crate::crawl::Crawl::max_size).
    pub is_truncated: bool,
}

/// Reads a page from the [archive](crate::crawl::Crawl::warc), even while its crawl runs. `None` if
/// it was never saved. The store knows the archive's `folder`, unless that has been moved.
pub fn saved_page(store: &Store, url: &str, folder: Option<&Path>) -> Result<Option<SavedPage>> {
    let url = web_url(url).map_err(|cause| Error::invalid("URL", cause))?;
    let folders = folder.map_or_else(|| known_folders(store), |it| Ok(vec![it.into()]))?;
    let archive = Archive { store, folders };
    let outcome = Outcome::of(&store.status(key_of(store, url.as_str()))?);
    let record = match &outcome.place {
        Some(place) => Some(archive.at(place)?),
        // The store has no history, or the page is pending again.
        None => archive.newest(&url, |_| true)?,
    };
    let Some(record) = record else { return Ok(None) };
    let own = record.head.response(Vec::new());
    let response = archive.original_of(record)?.response()?;
    let own = own.as_ref().unwrap_or(&response);

    // The last visit may have saved no body, and then says nothing of this one.
    let is_its_own = outcome.place.is_some() && outcome.status != Some(304);
    let outcome = if is_its_own { outcome } else { Outcome::default() };
    let content = response.content(outcome.size.unwrap_or(LARGEST_CONTENT_BYTES));
    let content =
        content.map_err(|error| WorkError::System(format!("cannot read {url}: {error}")))?;
    Ok(Some(SavedPage {
        status: outcome.status.unwrap_or(own.status),
        media_type: outcome
            .media_type
            .or_else(|| extract::media_type(&own.headers, &content.bytes)),
        location: own.target(&url).map(String::from),
        is_truncated: content.is_cut,
        content: content.bytes.to_vec(),
    }))
}

struct Record {
    path: PathBuf,
    offset: u64,
    head: Head,
}

impl Record {
    fn read(path: &Path, offset: u64) -> Result<Self> {
        let (head, _) = read_head_at(path, offset).map_err(|error| unreadable(path, error))?;
        Ok(Self { path: path.into(), offset, head })
    }

    fn response(&self) -> Result<Response> {
        let read = || {
            let mut body = Vec::new();
            let (_, mut payload) = read_head_at(&self.path, self.offset)?;
            payload.read_to_end(&mut body)?;
            // The checksum at the member's end covers the heads too.
            io::copy(&mut payload.into_inner(), &mut io::sink())?;
            let is_sound = self.head.field("WARC-Payload-Digest") == Some(&digest(&[&body]));
            let response = self.head.response(body).filter(|_| is_sound);
            response.ok_or_else(|| damaged("the page is not as it was saved"))
        };
        read().map_err(|error| unreadable(&self.path, error))
    }
}

fn unreadable(path: &Path, error: io::Error) -> WorkError {
    let next_step =
        "put a sound copy back, or have the page fetched again with `seenlog retry --state done`";
    cannot("read", path, io::Error::new(error.kind(), format!("{error}: {next_step}")))
}

struct Archive<'a> {
    store: &'a Store,
    folders: Vec<PathBuf>,
}

impl Archive<'_> {
    fn lacks(&self, what: &str) -> WorkError {
        WorkError::System(match self.folders.first() {
            Some(folder) => format!("{what} in {}: {NAME_THE_FOLDER}", folder.display()),
            None => format!("the store knows of no archive: if there is one, {NAME_THE_FOLDER}"),
        })
    }

    fn at(&self, Place { file, offset, .. }: &Place) -> Result<Record> {
        // Any program can write a result.
        let name = Path::new(file).file_name().unwrap_or_default();
        let path = self.folders.iter().map(|folder| folder.join(name)).find(|path| path.is_file());
        let path = path.ok_or_else(|| self.lacks(&format!("the page's file {file} is not")))?;
        Record::read(&path, *offset)
    }

    fn original_of(&self, record: Record) -> Result<Record> {
        if record.head.kind() != "revisit" {
            return Ok(record);
        }
        let url = record.head.field("WARC-Refers-To-Target-URI").and_then(|url| url.parse().ok());
        let payload_digest = record.head.field("WARC-Payload-Digest");
        let has_body = |head: &Head| {
            head.kind() == "response" && head.field("WARC-Payload-Digest") == payload_digest
        };
        let original = url.map_or(Ok(None), |url| self.newest(&url, has_body))?;
        original.ok_or_else(|| self.lacks("the response that the page repeats is not"))
    }

    fn newest(&self, url: &Url, is_wanted: impl Fn(&Head) -> bool) -> Result<Option<Record>> {
        let files = |folder: &PathBuf| archives_in(folder).map(|it| folder.join(it)).collect();
        let paths = self.folders.iter().map(files).collect::<Vec<Vec<_>>>().concat();
        if paths.is_empty() {
            return Err(self.lacks("there is no WARC file"));
        }
        let (key, mut newest) = (key_of(self.store, url.as_str()), None::<Record>);
        let mut consider = |record: Record| {
            let (head, date) = (&record.head, "WARC-Date");
            if head.field("WARC-Target-URI").is_some_and(|own| key_of(self.store, own) == key)
                && is_wanted(head)
                && newest.as_ref().is_none_or(|known| known.head.field(date) <= head.field(date))
            {
                newest = Some(record);
            }
        };
        for path in paths {
            let offsets = match is_growing(self.store, &path)? {
                true => Ok(None),
                false => index::offsets_of(&path, url),
            };
            match offsets.map_err(|error| cannot("read the index of", &path, error))? {
                Some(offsets) => offsets
                    .into_iter()
                    .try_for_each(|at| Record::read(&path, at).map(&mut consider))?,
                // It ends where it can be read no further, as one that is growing does.
                None => drop(scan(&path, 0..u64::MAX, |head, offset, _| {
                    consider(Record { path: path.clone(), offset, head });
                    Ok(())
                })),
            }
        }
        Ok(newest)
    }
}
