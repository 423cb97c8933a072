//! The named values, which the first shard keeps.

use std::collections::BTreeMap;

use super::row::Place;
use super::shards::{Call, FIRST_SHARD};
use super::{Fleet, scripts};
use crate::Result;
use crate::model::{ALL_VALUES_LIMIT_BYTES, VALUES_LIMIT, ValueChange, check_totals};

/// The first shard's hash of the pages whose values have changed, and that are yet to be retired.
pub(super) const FINISHING: &str = "finishing";

/// Adds what `read_changes` in `values.lua` takes. Of two changes to one name, the last counts.
pub(super) fn add_changes(call: &mut Call<'_>, changes: &[ValueChange<'_>]) {
    let changes = BTreeMap::from_iter(changes.iter().copied());
    call.arg(changes.len());
    for (name, value) in changes {
        call.arg((name, value.is_some(), value.unwrap_or_default()));
    }
}

impl Fleet {
    pub(super) fn read_values(&self, name: Option<&str>) -> Result<Vec<(String, Vec<u8>)>> {
        let (servers, space) = (&self.shards.servers, self.shards.space(FIRST_SHARD));
        let request = |verb| space.request(verb, "values", name);
        let values: BTreeMap<String, Vec<u8>> = match name {
            Some(name) => {
                let value: Option<_> = servers.ask(request("HGET"))?;
                value.map(|it| (name.into(), it)).into_iter().collect()
            }
            None => servers.ask(request("HGETALL"))?,
        };
        // A server that has lost the fleet must not pass for one without values.
        self.check_values(&[]).map(|()| values.into_iter().collect())
    }

    /// Refuses changes that the fleet has no room for.
    pub(super) fn check_values(&self, changes: &[ValueChange<'_>]) -> Result<()> {
        self.change_values_by(0, changes, []).map(drop)
    }

    /// As [`Self::check_values`], and then makes the changes and notes pages as finishing. Returns
    /// false, and does neither, if the first shard's clock has reached the deadline.
    pub(super) fn change_values_by(
        &self,
        deadline_ms: u64,
        changes: &[ValueChange<'_>],
        notes: impl IntoIterator<Item = (Place, Vec<u8>)>,
    ) -> Result<bool> {
        let mut call = self.shards.call(&scripts::SET_VALUES, FIRST_SHARD);
        call.key(FINISHING);
        call.arg((deadline_ms, VALUES_LIMIT, ALL_VALUES_LIMIT_BYTES));
        add_changes(&mut call, changes);
        notes.into_iter().for_each(|(place, note)| call.arg((place.lasting_name(), note)));
        let (is_made, count, bytes) = self.shards.servers.ask(call.request())?;
        if changes.is_empty() { Ok(is_made) } else { check_totals(count, bytes).map(|()| is_made) }
    }
}
