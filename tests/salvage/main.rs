//! Damage, and the calls that deal with whole stores: verify, backup, repair and merge.

mod samples;
mod support;

mod backup;
mod crashes;
mod damage;
mod formats;
mod history;
mod live;
mod merge;
mod released;
mod repair;
mod steering;
mod upgrade;
mod visits;
