//! What every back end must do, written once against the public API.
//!
//! Each test runs on a folder and on a client of one, and with the feature `server-tests` also on
//! a single server and on a Cluster. To add a back end, give [`place::Place`] a constructor and name it in `contract!`.

#[path = "../place/mod.rs"]
mod place;

/// Turns each `fn(&Place)` into a test for each back end.
macro_rules! contract {
    ($(fn $name:ident($place:ident) $body:block)*) => {$(
        mod $name {
            use super::*;

            fn check($place: &Place) $body

            test_on! {
                embedded,
                shared,
                #[cfg(feature = "server-tests")] single,
                #[cfg(feature = "server-tests")] cluster,
            }
        }
    )*};
}

macro_rules! test_on {
    ($($(#[$condition:meta])* $backend:ident,)*) => {$(
        $(#[$condition])*
        #[test]
        fn $backend() {
            check(&Place::$backend());
        }
    )*};
}

mod counters;
#[cfg(feature = "export")]
mod export;
mod faults;
mod frontier;
mod history;
mod hosts;
mod leases;
mod outages;
mod revisits;
mod rules;
mod seen;
mod threads;
mod visits;
