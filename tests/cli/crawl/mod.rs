//! `seenlog crawl`, against servers on loopback. Every name is given its address with `--resolve`.

mod archive;
mod bounds;
mod logins;
mod outages;
mod politeness;
mod reach;
mod released;
mod resuming;
mod saving;
#[cfg(feature = "server-tests")]
mod secure;
mod sharing;
mod site;
mod support;
