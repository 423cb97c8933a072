//! `seenlog crawl`, against servers on loopback. `--resolve` leads every other name and address there too.

mod archive;
mod bounds;
mod checking;
mod cookies;
mod embedding;
mod getting;
mod history;
mod logins;
mod names;
mod outages;
mod politeness;
mod reach;
mod redirects;
mod released;
mod requisites;
mod resuming;
mod saving;
#[cfg(feature = "server-tests")]
mod secure;
mod sharing;
mod site;
mod sitemaps;
mod summary;
mod support;
mod traps;
mod wide;
mod widening;
