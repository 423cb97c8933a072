//! The `seenlog` binary, run as a user runs it.

mod support;

mod commands;
#[cfg(all(unix, feature = "crawl"))]
mod crawl;
mod dedup;
#[cfg(unix)]
mod delivery;
mod export;
mod files;
mod frontier;
#[cfg(unix)]
mod history;
mod json;
mod lists;
#[cfg(unix)]
mod live;
mod maintenance;
#[cfg(unix)]
mod ownership;
mod patterns;
#[cfg(unix)]
mod processes;
mod refusals;
#[cfg(unix)]
mod safe_work;
#[cfg(unix)]
mod service;
mod shapes;
#[cfg(unix)]
mod stalls;
#[cfg(unix)]
mod steered_work;
mod steering;
#[cfg(unix)]
mod terminal;
#[cfg(unix)]
mod work;
