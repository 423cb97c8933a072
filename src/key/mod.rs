//! From a key's bytes to its digest and lanes. Nothing here does I/O.

mod digest;
mod glob;
mod host;
mod md5;
mod normalize;

pub use digest::Digest;
pub(crate) use glob::glob_matches;
pub(crate) use host::host_of;
pub use normalize::Normalization;
