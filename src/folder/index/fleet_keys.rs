//! Looking keys up among the fingerprints that came from a fleet. See [`FleetHash`].

use super::ExactIndex;
use crate::error::Result;
use crate::flags::flagged;
use crate::model::key::Digest;
use crate::model::{FORGOTTEN, FleetHash, Stamp, is_seen};

impl ExactIndex {
    /// Whether each key is seen, under its own digest or under a stand-in.
    pub fn contains(&self, digests: &[Digest], horizon: Stamp) -> Result<Vec<bool>> {
        let mut are_seen = self.stamps(digests, |stamp| is_seen(stamp, horizon))?;
        for hash in &self.fleet_hashes {
            let open: Vec<_> = (0..digests.len()).filter(|&index| !are_seen[index]).collect();
            let stand_ins: Vec<_> = open.iter().map(|&it| hash.stand_in_for(digests[it])).collect();
            let found = self.stamps(&stand_ins, |stamp| is_seen(stamp, horizon))?;
            flagged(&found).for_each(|index| are_seen[open[index]] = true);
        }
        Ok(are_seen)
    }

    /// The digests under which these seen keys are marked.
    pub fn marks_of(&self, keys: Vec<[u8; 16]>) -> Result<Vec<[u8; 16]>> {
        if self.fleet_hashes.is_empty() {
            return Ok(keys);
        }
        let own = keys.into_iter().map(Digest::from_bytes);
        let stand_ins = |hash: &FleetHash| own.clone().map(|key| hash.stand_in_for(key)).collect();
        let all: Vec<Vec<_>> = self.fleet_hashes.iter().map(stand_ins).collect();
        let all: Vec<_> = own.chain(all.concat()).collect();
        let are_marked = self.stamps(&all, |stamp| stamp != FORGOTTEN)?;
        Ok(flagged(&are_marked).map(|index| all[index].to_bytes()).collect())
    }
}
