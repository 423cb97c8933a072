//! What is saved of a page: its [`line`] of output, and its [`records`] in WARC 1.1.

mod line;
mod records;

pub use line::Line;
pub use records::{date, digest, exchange, info};
