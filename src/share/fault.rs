//! An error as it crosses the socket, so that a client fails as the writer would have.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::error::Error;

#[derive(Serialize, Deserialize)]
pub struct Fault {
    kind: Kind,
    /// The name of the file in the store's folder, if the error is about one.
    file: Option<String>,
    /// What was tried, or refused.
    what: String,
    cause: String,
    answers: Vec<bool>,
}

#[derive(Serialize, Deserialize)]
enum Kind {
    Io { code: Option<i32>, is_disk_full: bool },
    Damaged { offset: u64 },
    Invalid,
    TooLarge { bytes: u64, limit_bytes: u64 },
    Unsupported,
    Poisoned,
    Replaced,
    Overfull { rate: f64, capacity: u64 },
}

impl Fault {
    pub fn of(error: &Error, folder: &Path) -> Self {
        let name = |path: &Path| Some(path.strip_prefix(folder).ok()?.to_str()?.to_owned());
        let name = |path| name(path).filter(|name| !name.is_empty());
        let (kind, file, what, cause) = match *error {
            Error::Io { action, ref path, ref source, .. } => {
                let (code, is_disk_full) = (source.raw_os_error(), error.is_disk_full());
                (Kind::Io { code, is_disk_full }, name(path), action, source.to_string())
            }
            Error::Damaged { ref path, offset, ref cause } => {
                (Kind::Damaged { offset }, name(path), "", cause.clone())
            }
            Error::Invalid { what, ref cause } => (Kind::Invalid, None, what, cause.clone()),
            Error::TooLarge { what, bytes, limit_bytes } => {
                (Kind::TooLarge { bytes, limit_bytes }, None, what, String::new())
            }
            Error::Unsupported { operation, cause, .. } => {
                (Kind::Unsupported, None, operation, cause.to_owned())
            }
            Error::Overfull { rate, capacity, .. } => {
                (Kind::Overfull { rate, capacity }, None, "", String::new())
            }
            Error::Poisoned { ref cause, .. } => (Kind::Poisoned, None, "", cause.clone()),
            Error::Replaced { ref cause, .. } => (Kind::Replaced, None, "", cause.clone()),
            _ => {
                let kind = Kind::Io { code: None, is_disk_full: false };
                (kind, None, "use the writer of", error.to_string())
            }
        };
        Self { kind, file, what: what.to_owned(), cause, answers: error.answers().to_vec() }
    }

    /// `folder` is the store as the client names it.
    pub fn into_error(self, folder: &Path) -> Error {
        let Self { kind, file, what, cause, answers } = self;
        let path = file.map_or_else(|| folder.to_owned(), |file| folder.join(file));
        let what = intern(what);
        match kind {
            Kind::Io { code, is_disk_full } => {
                let source = match code {
                    Some(code) => io::Error::from_raw_os_error(code),
                    None if is_disk_full => io::Error::new(io::ErrorKind::StorageFull, cause),
                    None => io::Error::other(cause),
                };
                Error::Io { action: what, path, source, answers }
            }
            Kind::Damaged { offset } => Error::Damaged { path, offset, cause },
            Kind::Invalid => Error::Invalid { what, cause },
            Kind::TooLarge { bytes, limit_bytes } => Error::TooLarge { what, bytes, limit_bytes },
            Kind::Unsupported => Error::Unsupported { path, operation: what, cause: intern(cause) },
            Kind::Overfull { rate, capacity } => Error::Overfull { path, rate, capacity },
            Kind::Poisoned => Error::Poisoned { path, cause, answers },
            Kind::Replaced => Error::Replaced { path, cause },
        }
    }
}

/// The texts are constants of the writer's program, so there are few of them.
fn intern(text: String) -> &'static str {
    static TEXTS: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut texts = TEXTS.lock();
    texts.get(&*text).copied().unwrap_or_else(|| {
        let text = &*text.leak();
        texts.insert(text);
        text
    })
}
