//! What a client says to a writer, and what it hears back.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::fault::Fault;
use crate::folder::frontier::HeldLease;
use crate::model::{Digests, Leasing, WriteBatch};

pub const MAGIC: [u8; 8] = *b"seenlogW";
/// Raise it with any change to a message. A writer and its clients must agree on it.
pub const VERSION: u32 = 3;

/// The start of a connection's first message, and of the reply. It is the same in every version.
#[derive(Serialize, Deserialize, PartialEq)]
pub struct Preamble {
    pub magic: [u8; 8],
    pub version: u32,
}

impl Preamble {
    pub const OURS: Self = Self { magic: MAGIC, version: VERSION };
}

/// What a connection is for. The writer answers with its store's id.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Purpose {
    /// To begin a session, which holds a client's leases until its last connection ends.
    Begin { session: u64, syncs: bool, leasing: Leasing },
    /// To make calls beside those of the session's other connections.
    Join { session: u64 },
    /// For each side to know that the other runs. Each message is sent back a moment later.
    Watch { session: u64 },
}

/// A client's own name for a lease. Unlike a serial number, it never stands for a second one.
pub type Ticket = u64;

#[derive(Serialize, Deserialize)]
pub enum Request<Batch = WriteBatch> {
    Contains(Digests),
    /// With the leases that the batch ends.
    Write(Vec<Ticket>, Batch),
    /// The leases get tickets from `first` on.
    Lease {
        first: Ticket,
        max: u32,
        wait: Duration,
    },
    /// Asks for the leases that an earlier writer granted. The reply names those that are lost.
    Reclaim(Vec<(Ticket, HeldLease)>),
    Renew(Ticket),
    Release {
        ticket: Ticket,
        by_crash: bool,
    },
    Status([u8; 16]),
    Host(ByteBuf),
    Hosts {
        from: u64,
    },
    Patterns,
    Learned,
    Rules,
    Value(String),
    Values {
        prefix: String,
        after: String,
    },
    Stats,
    Sync,
    Compact,
    /// Gives every lease back.
    Leave {
        by_crash: bool,
    },
    /// Merges the store that an import has left in the folder.
    Import,
}

/// A request as it is sent, which need not own its batch.
pub type Call<'a> = Request<&'a WriteBatch>;

impl Call<'_> {
    pub fn only_reads(&self) -> bool {
        matches!(
            self,
            Self::Contains(_)
                | Self::Status(_)
                | Self::Host(_)
                | Self::Hosts { .. }
                | Self::Patterns
                | Self::Learned
                | Self::Rules
                | Self::Value(_)
                | Self::Values { .. }
                | Self::Stats
        )
    }
}

#[derive(Serialize, Deserialize)]
pub enum Reply<T> {
    Done(T),
    Failed(Fault),
    /// The writer is about to make the change. The true reply follows.
    Begun,
    /// The writer is closing, and did nothing.
    Closing,
}
