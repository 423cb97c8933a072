//! From a key's bytes to its digest and lanes. Nothing here does I/O.

mod digest;
mod glob;
mod glob_set;
mod host;
mod md5;
mod normalize;

pub use digest::Digest;
pub(crate) use glob::glob_matches;
pub(crate) use glob_set::GlobSet;
pub(crate) use host::{domain_of, host_of, path_of};
pub use normalize::Normalization;
