//! A store in a folder. Each of these builds on those before it: the [`format`] of its files, the
//! [`index`] of seen keys, the [`dictionary`] files, the [`history`], the [`frontier`], the [`engine`]
//! that journals them, and [`tools`].

pub mod dictionary;
pub mod engine;
pub mod format;
pub mod frontier;
pub mod history;
pub mod index;
pub mod tools;
