//! Changing a host's settings, its patterns, and the rules.

use std::collections::BTreeSet;

use serde_bytes::ByteBuf;

use super::queue::FrontierWriter;
use crate::error::{Error, Result};
use crate::folder::format::{decode_value, v2, v3::Learning};
use crate::folder::frontier::Plan;
use crate::model::pattern::PatternChange;
use crate::model::{BLOCKED, Entry, HostChange, Rule, RuleBook};

impl FrontierWriter<'_> {
    pub fn set_host(self, name: &[u8], change: HostChange) -> Result<()> {
        self.guard.make_room(0)?;
        let (space, exact) = (self.space(), self.exact);
        let name =
            exact.with_frontier(|frontier| frontier.resolve(name, space.settings.group_by))?;
        self.plan(|frontier, plan| frontier.plan_host(plan, &name, change))
    }

    /// Returns how many patterns have the name.
    pub fn set_pattern(self, name: &str, change: PatternChange) -> Result<u64> {
        self.guard.make_room(0)?;
        self.plan(|frontier, plan| Ok(frontier.plan_pattern(plan, name, change)))
    }

    /// Takes in what another store has learned about patterns.
    pub fn take_in(self, pieces: &[ByteBuf]) -> Result<()> {
        if pieces.is_empty() {
            return Ok(());
        }
        self.guard.make_room(0)?;
        self.plan(|_, plan| {
            pieces.iter().try_for_each(|piece| match decode_value(&mut &piece[..]) {
                Some(
                    learning @ (Learning::Host { is_own: false, .. }
                    | Learning::ReleaseAll(true)
                    | Learning::TextBlock(..)),
                ) => {
                    learning.add_to(&mut plan.frame);
                    Ok(())
                }
                _ => Err(Error::invalid("record of patterns", "it is damaged; leave it out")),
            })
        })
    }

    pub fn change_rules(self, add: &[Rule], remove: &[Rule]) -> Result<()> {
        let frontier = self.exact.frontier.lock();
        let (before, holding) = (&frontier.catalog.rules, &frontier.holding_rules);
        let changed = before.changed(add, remove)?;
        let may_free_any = match holding {
            Some(holding) => holding.iter().any(|rule| changed.may_lift(rule, before)),
            None => before.iter().any(|(rule, _)| changed.may_lift(rule, before)),
        };
        drop(frontier);
        // Entries go back before the change that frees them. After a crash in between, they are
        // merely set aside again when their turn comes.
        if may_free_any {
            self.unblock(&changed)?;
        }
        self.guard.make_room(0)?;
        self.plan(|_, plan| {
            let removals = remove.iter().cloned().map(v2::Change::RemoveRule);
            let additions = add.iter().cloned().map(v2::Change::AddRule);
            removals.chain(additions).for_each(|change| change.add_to(&mut plan.frame));
            Ok(())
        })
    }

    /// Requeues the entries that were set aside, and that these rules let in.
    pub fn unblock(self, rules: &RuleBook) -> Result<()> {
        let mut holding = BTreeSet::new();
        let is_let_in = |entry: &Entry| {
            let refusal = rules.refusal(self.space().keying(), &entry.fields());
            refusal.map(|rule| holding.insert(rule)).is_none()
        };
        self.rewrite(BLOCKED..=BLOCKED, is_let_in, |group| self.change_each(group, Plan::requeue))?;
        self.exact.frontier.lock().holding_rules = Some(holding.into_iter().cloned().collect());
        Ok(())
    }
}
