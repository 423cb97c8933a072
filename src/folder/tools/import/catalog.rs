//! Carrying the hosts, rules and values of other stores over. What the store has itself stays.

use std::collections::BTreeMap;

use crate::error::Result;
use crate::folder::format::v2;
use crate::folder::frontier::Catalog;
use crate::folder::tools::new_catalog::NewCatalog;
use crate::model::{Health, HostProfile};

pub fn take_in(own: &mut NewCatalog, theirs: &Catalog) -> Result<()> {
    let defaults = own.hosts.defaults().filled_in(*theirs.hosts.defaults());
    own.hosts.set_defaults(defaults);
    theirs.for_each_host(|host| take_host_in(own, host))?;

    let mut outcome = Ok(());
    theirs.learned(false, |learning| {
        if outcome.is_ok() {
            outcome = own.learn(learning);
        }
    });
    outcome?;

    let rules = own.rules.lacking(theirs.rules.iter().map(|(rule, _)| rule));
    own.rules = own.rules.changed(&rules, &[])?;
    let counts: BTreeMap<_, _> = own.rules.iter().map(|(rule, it)| (rule.clone(), it)).collect();
    for (rule, refused) in theirs.rules.iter() {
        own.rules.count_refusals(rule, refused.saturating_sub(*counts.get(rule).unwrap_or(&0)));
    }

    own.values.last_forget = own.values.last_forget.max(theirs.values.last_forget);
    theirs.values_with("").try_for_each(|value| {
        let (name, bytes) = value?;
        match own.value(&name).finish()? {
            Some(_) => Ok(()),
            None => own.set_value((&name, Some(&bytes))),
        }
    })
}

fn take_host_in(own: &mut NewCatalog, theirs: v2::Host) -> Result<()> {
    let slot = own.enter(theirs.name)?;
    let old = own.hosts.to_stored(slot);
    let (ours, other) = (HostProfile::from(old.profile), HostProfile::from(theirs.profile));
    let mut profile = ours.filled_in(other);
    // A store that has never heard from a host knows nothing of its health.
    if ours.health == Health::default() && old.done == 0 {
        profile.health = other.health;
    }
    let last_error = if old.last_error.is_empty() { theirs.last_error } else { old.last_error };
    let last_error = last_error.to_owned();
    let v2::Host { id, pending, blocked, failed, .. } = old;
    let new = v2::Host {
        id,
        pending,
        blocked,
        failed,
        // A sum would grow each time that the same store was merged.
        done: old.done.max(theirs.done),
        asked_ms: old.asked_ms.max(theirs.asked_ms),
        profile: profile.into(),
        last_error: &last_error,
        ..theirs
    };
    if new != old {
        own.hosts.put(new);
    }
    Ok(())
}
