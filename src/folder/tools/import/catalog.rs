//! Carrying the hosts, rules and values of other stores over. What the store has itself stays.

use std::collections::BTreeMap;

use crate::error::Result;
use crate::folder::frontier::Catalog;
use crate::model::{Health, HostProfile, queue_of};

pub fn take_in(own: &mut Catalog, theirs: &Catalog) -> Result<()> {
    own.hosts.set_defaults(own.hosts.defaults().filled_in(*theirs.hosts.defaults()));
    for their_slot in theirs.hosts.slots() {
        let host = theirs.hosts.to_stored(their_slot);
        let id = queue_of(host.name, own.hosts.store_id);
        let slot = own.hosts.enter(id, || host.name);
        let last_error = own.hosts.last_error(slot).is_empty().then_some(host.last_error);
        let (ours, other) = (own.hosts.profile(slot), HostProfile::from(host.profile));
        let mut profile = ours.filled_in(other);
        // A store that has never heard from a host knows nothing of its health.
        if ours.health == Health::default() && own.hosts.record(slot).done == 0 {
            profile.health = other.health;
        }
        own.hosts.set_profile(slot, profile, last_error);
        // A sum would grow each time that the same store was merged.
        own.hosts.add_done(slot, host.done.saturating_sub(own.hosts.record(slot).done));
        own.hosts.set_asked(id, own.hosts.record(slot).asked_ms.max(host.asked_ms));
    }

    theirs.learned(false, |learning| _ = own.learn(learning));

    let rules = own.rules.lacking(theirs.rules.iter().map(|(rule, _)| rule));
    own.rules = own.rules.changed(&rules, &[])?;
    let counts: BTreeMap<_, _> = own.rules.iter().map(|(rule, it)| (rule.clone(), it)).collect();
    for (rule, refused) in theirs.rules.iter() {
        own.rules.count_refusals(rule, refused.saturating_sub(*counts.get(rule).unwrap_or(&0)));
    }

    own.values.last_forget = own.values.last_forget.max(theirs.values.last_forget);
    let missing = theirs.values.iter().filter(|(name, _)| own.values.get(name).is_none());
    let values: Vec<_> = missing.map(|(name, bytes)| (name, Some(bytes))).collect();
    own.values.check_room(&values)?;
    values.into_iter().for_each(|value| own.values.apply(value));
    Ok(())
}
