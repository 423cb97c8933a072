//! Taking up the links that a rule had refused, once it is lifted.

use std::sync::atomic::Ordering;

use super::handle::Store;
use crate::clock::{Clock, SystemClock};
use crate::error::Result;
use crate::model::key::Digest;
use crate::model::{Firmness, Keying, Rule, UrlState, WriteBatch};

/// A value that is set from before a rule is lifted until its links are taken up. So if that is cut
/// short, the next handle that leases goes on with it. Each change gives it other bytes.
const TAKING_UP: &str = "seenlog:taking-up";

impl Store {
    pub(super) fn change_rules_and_take_up(&self, add: &[Rule], remove: &[Rule]) -> Result<()> {
        let mut batch = WriteBatch::of_rules(add, remove);
        if self.keeps_history() {
            let before = self.driver().rules()?;
            let after = before.changed(add, remove)?;
            let is_tightened = |old: &Rule| {
                let is_stricter = |new: &Rule| new.parts().0 == old.parts().0 && new < old;
                old.parts().1.is_err() && after.iter().any(|(new, _)| is_stricter(new))
            };
            if before.iter().any(|(rule, _)| after.may_lift(rule, &before) && !is_tightened(rule)) {
                // Not by chance, so that a simulated run can be replayed.
                let clock =
                    self.folder().map_or(&SystemClock as &dyn Clock, |it| &*it.state.space.clock);
                let (last, now_ms) = (self.value(TAKING_UP)?, clock.wall_ms());
                let token = Digest::of(format!("{last:?} {now_ms} {add:?} {remove:?}")).to_bytes();
                // Another handle may meet this before the rules have changed, and remove it.
                self.set_value(TAKING_UP, "")?;
                batch.set_value((TAKING_UP, Some(&token)));
            }
        }
        let outcome = self.write(Vec::new(), &batch).and_then(|_| self.take_up_if_due());
        outcome.inspect_err(|_| self.has_leased().store(false, Ordering::Release))
    }

    pub(super) fn take_up_if_due(&self) -> Result<()> {
        let due = if self.keeps_history() { self.value(TAKING_UP)? } else { None };
        if due.is_some() {
            self.take_up()?;
            if self.value(TAKING_UP)? == due {
                self.remove_value(TAKING_UP)?;
            }
        }
        Ok(())
    }

    /// A link that another rule refuses now is pushed too, and so gets that rule as its reason.
    pub(super) fn take_up(&self) -> Result<()> {
        if self.keeps_history() {
            let (rules, keying) = (self.driver().rules()?, Keying(self.normalization()));
            self.push_again(UrlState::Refused, |link| {
                let (reason, push) = (link.reason.as_deref().unwrap_or_default(), link.to_push());
                let rule =
                    push.and_then(|it| rules.refusal(keying, &it.fields(Default::default())));
                Firmness::of(reason) == Firmness::Rule
                    && rule.is_none_or(|it| it.reason() != reason)
            })?;
        }
        Ok(())
    }
}
