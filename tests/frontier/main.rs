//! The frontier and expiry, through the library.

mod support;

mod expiry;
mod failures;
mod history;
mod model;
mod order;
mod outages;
mod pacing;
mod patterns;
mod pushing;
mod resuming;
mod space;
mod threads;
mod wide;
