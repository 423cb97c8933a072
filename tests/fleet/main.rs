//! The contract that both back ends keep, and what only a fleet must do.
//!
//! The embedded half needs nothing. The rest starts real servers on loopback, and is behind the
//! feature `server-tests`; `SEENLOG_TEST_SERVER` names a program to run in `redis-server`'s place.

mod contract;
mod place;

#[cfg(feature = "server-tests")]
mod servers;
