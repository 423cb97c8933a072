//! The stage that reads a response: its type, its text and its links, or the rules of a robots.txt.
//!
//! It does no I/O. Whatever a site sends, time and memory are linear in the size of the content.

mod css;
mod directives;
mod encoding;
mod find;
mod found;
#[cfg(feature = "internals")]
pub mod fuzzing;
mod html;
mod media;
mod nesting;
mod robots;
mod shown;
mod sitemap;
mod skim;
mod tags;
#[cfg(test)]
mod tests;

pub(crate) use find::{Reading, find};
pub(crate) use found::{Found, Kind, Link, Unreadable, location};
pub(crate) use media::{media_type, text};
pub(crate) use robots::RobotRules;
