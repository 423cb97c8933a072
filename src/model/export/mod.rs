//! The lines of an export, which docs/export.md describes. A folder and a fleet each give their
//! contents as these.

mod header;
mod pages;
mod spelling;
mod steering;

use serde::{Deserialize, Serialize};

pub use header::{Header, VERSION};
pub use pages::{EntryLine, HistoryLine};
pub use spelling::{Bytes, Hex};
pub use steering::{HostLine, RuleLine, ValueLine};

use crate::error::Result;

/// Is given the lines of an export, one at a time.
pub type Sink<'s> = &'s mut dyn FnMut(Line<'_>) -> Result<()>;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields, bound(deserialize = "'de: 'a"))]
pub enum Line<'a> {
    Seenlog(Header),
    /// Of all hosts.
    Defaults(HostLine<'a>),
    Host(HostLine<'a>),
    Rule(RuleLine),
    Value(ValueLine<'a>),
    /// A piece of what was learned, as a folder stores it.
    Patterns(Bytes<'a>),
    Key {
        digest: Hex<16>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        seen_ms: Option<u64>,
    },
    Fingerprint {
        bucket: u32,
        bits: Hex<8>,
    },
    /// A stretch of one of the four bitmaps, as words that have their low bytes first.
    Bits {
        lane: usize,
        first_word: usize,
        words: Bytes<'a>,
    },
    Entry(EntryLine<'a>),
    History(HistoryLine<'a>),
    End {
        /// Before this one.
        lines: u64,
    },
}

/// Declares what a line holds. The fields after the semicolon are left out while they are empty.
macro_rules! declare_line {
    ($(#[$meta:meta])* $name:ident$(<$life:lifetime>)? {
        $($(#[$doc:meta])* $field:ident: $type:ty),*;
        $($(#[$optional_doc:meta])* $optional:ident: $optional_type:ty,)*
    }) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        #[serde(deny_unknown_fields)]
        $(#[$meta])*
        pub struct $name$(<$life>)? {
            $($(#[$doc])* pub $field: $type,)*
            $(
                $(#[$optional_doc])*
                #[serde(default, skip_serializing_if = "super::is_empty")]
                pub $optional: $optional_type,
            )*
        }
    };
}
use declare_line;

fn is_empty<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
