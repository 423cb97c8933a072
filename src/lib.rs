//! A crash-safe seen-set and frontier for long-running crawlers.
//!
//! A [`Store`] answers a crawler's two questions, "have I seen this URL?" and "what is left to
//! fetch?", and keeps both answers right through `kill -9`, a power cut and a full disk. It is
//! exact, and takes about two bytes of memory a key beyond a fixed budget.
//!
//! ```
//! use seenlog::Store;
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("crawl.seen");
//! let store = Store::open(&path)?;
//! let links = ["https://a.example/", "https://b.example/", "https://a.example/"];
//! assert_eq!(store.insert_many(&links)?, [true, true, false]);
//! assert!(store.contains("https://b.example/")?);
//! store.close()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | to | see |
//! | --- | --- |
//! | choose the mode, durability, memory or expiry | [`Options`] |
//! | act on new keys before they are marked | [`Batch`] |
//! | resume a crawl with no page lost | [`Store::push`], [`Store::lease`], [`Store::complete`] |
//! | be polite to each host, keep out of traps, or revisit pages | [`Store::set_host`], [`Rule`], [`Completion`] |
//! | save each page's output exactly once | [`OutputFile`] |
//! | treat spellings of one URL as one | [`Normalization`] |
//! | share one folder between processes | [`Options::shared`] |
//! | await leases and changes | the module `aio`, with the feature `async` |
//! | share one crawl between machines, on Redis or Valkey | [`backend`] |
//! | check, copy, save or unite stores | [`verify`], [`backup`], [`repair`], [`Store::merge_from`] |
//! | use the bitmaps alone, in memory | [`Md5Bitmap`], [`IntBitmap`] |

#[cfg(feature = "async")]
pub mod aio;
pub mod backend;
mod bitmap;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod clock;
#[cfg(feature = "crawl")]
mod crawl;
mod damage;
mod disk;
mod engine;
mod error;
mod flags;
#[cfg(feature = "fleet")]
mod fleet;
mod format;
mod frontier;
mod index;
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals;
mod key;
#[cfg(feature = "lines")]
#[cfg_attr(not(feature = "cli"), expect(unused, reason = "the fuzzer needs only a part"))]
mod lists;
mod local;
mod memory;
mod model;
mod output;
mod platform;
#[cfg(feature = "internals")]
mod sim;
mod store;
mod tools;
mod waiting;
#[cfg(feature = "cli")]
mod worker;

pub use bitmap::{IntBitmap, Md5Bitmap};
pub use damage::Damage;
pub use engine::Receipt;
pub use error::{Error, Result};
pub use frontier::Entries;
pub use key::{Digest, Normalization};
pub use model::{
    Completion, Durability, Entry, GroupBy, Host, HostChange, HostState, Lease, Mode, Order, Push,
    Revisit, Rule, Stats, URL_KEY_SCHEME,
};
pub use output::OutputFile;
pub use store::{Batch, Options, Store};
pub use tools::{
    Loss, MergeReport, RepairReport, Strays, VerifyReport, backup, repair, repair_strays, verify,
};

/// Compiles the README's example.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
