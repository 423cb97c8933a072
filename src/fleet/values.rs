//! The named values, which the first shard keeps.

use std::collections::BTreeMap;

use super::row::Place;
use super::shards::{Call, FIRST_SHARD};
use super::{Fleet, scripts};
use crate::Result;
use crate::model::ValueChange;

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
    pub(super) fn read_value(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let request = self.shards.space(FIRST_SHARD).request("HGET", "values", name);
        let value = self.shards.servers.ask(request)?;
        self.require_first_shard().map(|()| value)
    }

    /// Those whose names have a prefix.
    pub(super) fn read_values(&self, prefix: &str) -> Result<BTreeMap<String, Vec<u8>>> {
        const SCANNED_TOGETHER: usize = 1000;
        let glob: String = prefix.chars().flat_map(|it| ['\\', it]).chain(['*']).collect();
        let (mut values, mut cursor) = (BTreeMap::new(), 0u64);
        loop {
            let arguments = (cursor, "MATCH", &glob, "COUNT", SCANNED_TOGETHER);
            let request = self.shards.space(FIRST_SHARD).request("HSCAN", "values", arguments);
            let page: BTreeMap<_, _>;
            (cursor, page) = self.shards.servers.ask(request)?;
            values.extend(page);
            if cursor == 0 {
                return self.require_first_shard().map(|()| values);
            }
        }
    }

    /// A server that has lost the fleet must not pass for one without values.
    fn require_first_shard(&self) -> Result<()> {
        self.change_values_by(0, &[], []).map(drop)
    }

    /// Makes the changes and notes pages as finishing. Returns false, and does neither, if the first
    /// shard's clock has reached the deadline.
    pub(super) fn change_values_by(
        &self,
        deadline_ms: u64,
        changes: &[ValueChange<'_>],
        notes: impl IntoIterator<Item = (Place, Vec<u8>)>,
    ) -> Result<bool> {
        let mut call = self.shards.call(&scripts::SET_VALUES, FIRST_SHARD);
        call.key(FINISHING);
        call.arg(deadline_ms);
        add_changes(&mut call, changes);
        notes.into_iter().for_each(|(place, note)| call.arg((place.lasting_name(), note)));
        self.shards.servers.ask(call.request())
    }
}
