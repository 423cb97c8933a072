//! Cookies, as RFC 6265 has them. The crates for this have no bounds, and take only UTF-8.

mod cookie;
mod file;
mod jar;
#[cfg(test)]
mod tests;

pub use jar::Jar;
