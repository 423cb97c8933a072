//! What a crawl is made of, and its rules. Nothing here does I/O, so a folder and a fleet share it.

mod completion;
mod config;
mod crashes;
mod entry;
mod expiry;
mod host;
mod keying;
mod lease;
mod pacing;
mod profile;
mod push;
mod reader;
mod retries;
mod row;
mod rules;
mod settings;
mod stats;
mod values;

pub use completion::{Completion, Harvest, Revisit, Sequel, refuse_pages};
pub use config::Config;
pub use crashes::{CRASHES_TO_PARK, is_excused, is_on_last_chance, is_poisonous, is_suspect};
pub use entry::Entry;
pub use expiry::{Expiry, FORGOTTEN, SEEN, Stamp};
pub use host::{
    ALL_HOSTS, Host, HostChange, HostState, canonical_name, clip_name, in_listing_order,
};
pub use keying::Keying;
pub use lease::{Lease, LeaseId, Lender, Offer};
pub use pacing::{ERROR_LIMIT_BYTES, Pacing};
pub use profile::{FOR_EVER, HostProfile};
pub use push::{Push, RECORD_LIMIT_BYTES, check_key_count, within};
pub use reader::Reader;
pub use retries::{Fate, Leasing, Setback, clip};
pub use row::{
    BLOCKED, FAILED, FIRST_HOST, Fields, PENDING, Queue, REVISITS, ROW_HEADER_BYTES, Row,
    RowHeader, USUAL_ROW_BYTES, WAITING, queue_of,
};
pub use rules::{Rule, RuleBook};
pub use settings::{Durability, GroupBy, Mode, Order, Settings, Sizing, URL_KEY_SCHEME};
pub use stats::Stats;
pub use values::{ValueChange, Values};
#[cfg(feature = "fleet")]
pub use {
    config::agree,
    crashes::CRASHES_TO_SUSPECT,
    values::{ALL_VALUES_LIMIT_BYTES, VALUES_LIMIT, check_totals},
};
