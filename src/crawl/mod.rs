//! A polite crawler that can be killed at any moment: the one behind `seenlog crawl`.
//!
//! ```no_run
//! use seenlog::Store;
//! use seenlog::crawl::Crawl;
//!
//! let store = Store::open("crawl.seen")?;
//! let mut crawl = Crawl::new(["https://example.com/"]);
//! crawl.warc = Some("pages".into());
//! let summary = crawl.run(&store, |page| {
//!     println!("{} {} ({} bytes)", page.status, page.url, page.content.len());
//!     Ok(())
//! })?;
//! println!("{} done", summary.done);
//! store.close()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// A page passes through `fetch`, `extract` and `archive`, and `run` takes it from one to the next.
// What must outlive a kill is in the store: a `note` with each entry, and `facts` about sites.
mod archive;
#[cfg(feature = "cli")]
mod broken;
mod budget;
pub(crate) mod extract;
mod facts;
mod fetch;
mod note;
mod run;
mod settings;
mod urls;

pub use archive::{SavedPage, saved_page};
#[cfg(feature = "cli")]
pub(crate) use broken::{BrokenLink, broken_links};
pub(crate) use facts::SiteFacts;
pub(crate) use fetch::{Header, Login, Secrets, forget_cookies};
#[cfg(feature = "cli")]
pub(crate) use run::key_of_check;
pub use run::{Cause, Omission, Page, Summary};
pub(crate) use run::{Parts, Reach, SCOPE_VALUE, unclear_site};
pub use settings::Crawl;
pub(crate) use urls::{only_site, seed_url, site_of, web_url};

pub use crate::worker::WorkError as Error;
