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
//! | know what became of a URL | [`Store::status`], [`Store::history`] |
//! | save each page's output exactly once | [`OutputFile`] |
//! | treat spellings of one URL as one | [`Normalization`] |
//! | share one folder between processes | [`Options::shared`] |
//! | crawl sites, with a callback for each page | the module `crawl`, with the feature `crawl` |
//! | await leases and changes | the module `aio`, with the feature `async` |
//! | share one crawl between machines, on Redis or Valkey | [`Store::open`], with an address |
//! | check, copy, save or unite stores | [`verify`], [`backup`], [`repair`], [`Store::merge_from`] |
//! | move a store elsewhere, as lines of JSON | `Store::export` and `Options::import`, with the feature `export` |
//! | use the bitmaps alone, in memory | [`Md5Bitmap`], [`IntBitmap`] |

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod clock;
#[cfg(feature = "crawl")]
#[cfg_attr(not(feature = "cli"), expect(unused, reason = "the command uses more of it"))]
pub mod crawl;
mod damage;
mod disk;
mod error;
mod flags;
#[cfg(feature = "fleet")]
mod fleet;
mod folder;
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals;
mod location;
mod memory;
mod model;
mod share;
mod store;
mod waiting;
#[cfg(any(feature = "cli", feature = "crawl"))]
#[cfg_attr(
    not(all(feature = "cli", feature = "crawl")),
    expect(unused, reason = "each uses a part")
)]
mod worker;

pub use damage::Damage;
pub use error::{Error, Result};
pub use folder::tools::{
    Loss, MergeReport, RepairReport, Strays, VerifyReport, backup, repair, repair_strays, verify,
};
pub use location::is_fleet;
pub use model::bitmap::{IntBitmap, Md5Bitmap};
pub use model::key::{Digest, Normalization};
pub use model::pattern::{Fingerprint, Pattern, PatternChange};
pub use model::{
    AsPush, Completed, Completion, Durability, Entries, Entry, GroupBy, Host, HostChange,
    HostState, Lease, Links, Mode, Order, Push, Receipt, Revisit, Rule, Stats, Status,
    URL_KEY_SCHEME, UrlState, VisitId,
};
#[cfg(feature = "async")]
pub use store::aio;
pub use store::output::{Appender, OutputFile};
pub use store::{Batch, Options, Store};

/// Compiles the README's example.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

/// Compiles the examples of the page on embedding.
#[cfg(doctest)]
#[doc = include_str!("../docs/embedding.md")]
struct Embedding;
