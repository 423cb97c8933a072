//! The fuzz targets, a module each. Their `check` panics on a finding.

pub mod css;
pub mod directory;
pub mod export;
pub mod journal;
pub mod lines;
pub mod links;
pub mod normalize;
pub mod operations;
pub mod output;
pub mod patterns;
pub mod records;
pub mod requests;
pub mod robots;
pub mod sealed;

#[path = "../../tests/crash/harness/mod.rs"]
pub mod harness;
mod input;
mod sample;
