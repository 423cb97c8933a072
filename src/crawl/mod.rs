//! The job behind `seenlog crawl`. Of the store, it uses the public API alone.
//!
//! The [`crawler`] asks [`robots`] whether it may have a page, and the [`fetcher`] gets it over
//! [`http`], from an [`address`] that is allowed. A [`visit`] turns the response into what is kept:
//! the [`links`] that are in [`scope`], a line of output, and [`warc`] records. What must outlive a
//! kill is in the store: a [`note`] with each entry, and [`facts`] for the seeds' sites.

mod address;
mod crawler;
mod facts;
mod fetcher;
mod http;
mod keys;
mod links;
mod note;
mod refusal;
mod robots;
mod scope;
mod secrets;
mod settings;
mod standing;
mod visit;
mod warc;

pub use crawler::Crawler;
pub use facts::{SiteFacts, site_of};
pub use http::{Client, ClientSettings};
pub use scope::{Reach, web_url};
pub use secrets::{Header, Login, Secrets};
pub use settings::{CrawlSettings, SCOPE_VALUE, prepare_store};
pub use warc::Archive;
