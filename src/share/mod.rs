//! One folder, many processes. The writer answers requests on a local socket, and a client makes a
//! store's calls through it, and takes over when it has gone. See `docs/sharing.md`.

mod caller;
mod client;
mod connections;
mod fault;
#[cfg(feature = "internals")]
mod fuzzing;
mod hub;
mod messages;
mod patience;
mod role;
mod served;
mod server;
mod session;
mod wire;

pub use client::Client;
#[cfg(feature = "internals")]
pub use fuzzing::{sample_messages, serve_bytes};
#[cfg(feature = "cli")]
pub use patience::interrupt_stalls_when;
pub use role::{Role, open_shared};
pub use served::Served;
