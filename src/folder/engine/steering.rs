//! Changing a host's settings, and the rules.

use std::collections::BTreeSet;

use super::queue::FrontierWriter;
use crate::error::Result;
use crate::folder::format::v2;
use crate::folder::frontier::Plan;
use crate::model::{BLOCKED, Entry, HostChange, Rule, RuleBook};

impl FrontierWriter<'_> {
    pub fn set_host(self, name: &[u8], change: HostChange) -> Result<()> {
        self.guard.make_room(0)?;
        let (space, exact) = (self.space(), self.exact);
        let name =
            exact.with_frontier(|frontier| frontier.resolve(name, space.settings.group_by))?;
        self.plan(|frontier, plan| {
            frontier.plan_host(plan, &name, change);
            Ok(())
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
