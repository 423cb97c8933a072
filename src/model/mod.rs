//! What a crawl is made of, and its rules. Nothing here does I/O, so a folder and a fleet share it.

pub mod bitmap;
mod completion;
mod config;
mod counters;
mod crashes;
mod driver;
mod entry;
mod expiry;
#[cfg(feature = "export")]
pub mod export;
mod fleet_hash;
mod history;
mod host;
pub mod key;
mod keying;
mod lease;
mod metrics;
mod outage;
mod pacing;
mod passwords;
pub mod pattern;
mod profile;
mod push;
mod ranks;
mod reader;
mod retries;
mod row;
mod rules;
mod settings;
mod stats;
mod status;
mod values;
mod visit;
mod write_batch;

pub use completion::{Completed, Completion, Revisit};
pub use config::Config;
pub use counters::{Counters, Incident};
pub use crashes::{CRASHES_TO_PARK, is_excused, is_on_last_chance, is_poisonous, is_suspect};
pub use driver::{Driver, Durable, Entries, List, Marker, Page, Receipt, unpage};
pub use entry::Entry;
pub use expiry::{Expiry, FORGOTTEN, SEEN, Stamp, is_seen};
pub use fleet_hash::FleetHash;
pub use history::{Firmness, Precedence, Remains, keep_links, keeps_payload, kept_links, referrer};
pub use host::{ALL_HOSTS, Host, HostChange, HostState, canonical_name, clip_name};
pub use keying::Keying;
#[cfg(feature = "async")]
pub use lease::Courier;
pub use lease::{Lease, LeaseId, Lender, Offer};
pub use outage::{Blame, Case, Health, Search};
pub use pacing::{ERROR_LIMIT_BYTES, Pacing};
pub use profile::{FOR_EVER, HostProfile};
pub use push::{AsPush, Hop, Links, Push, check_key_count, within};
pub use ranks::Ranks;
pub use reader::Reader;
pub use retries::{Leasing, REASON_LIMIT_BYTES, Requeue, Setback, clip};
pub use row::{
    BLOCKED, FAILED, FIRST_HOST, Fields, PENDING, Queue, REVISITS, ROW_HEADER_BYTES, Row,
    RowHeader, USUAL_ROW_BYTES, WAITING, queue_of,
};
pub use rules::{Rule, RuleBook};
pub use settings::{Durability, GroupBy, Mode, Order, Settings, Sizing, URL_KEY_SCHEME};
pub use stats::Stats;
#[cfg(feature = "cli")]
pub use status::RESULT_LIMIT_BYTES;
pub use status::{Status, UrlState};
pub use values::{LAST_FORGET, Value, ValueChange, check_value};
pub use visit::{TAGGED, VisitId, VisitTag, tag_of};
pub use write_batch::{
    BATCH_LIMIT_BYTES, Digests, Done, Ending, Filter, Marking, Sweep, WriteBatch, Written,
};
#[cfg(feature = "fleet")]
pub use {config::agree, counters::log_park, crashes::CRASHES_TO_SUSPECT};
#[cfg(feature = "cli")]
pub use {counters::LEASES_LOG, passwords::hide_url_passwords};
