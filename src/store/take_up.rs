//! Taking up the links that a rule had refused, once it is lifted.

use std::sync::atomic::Ordering;

use super::handle::Store;
use crate::error::Result;
use crate::model::{Firmness, Keying, Rule, UrlState, WriteBatch};

/// A value that is set from before a rule is lifted until its links are taken up. So if that is cut
/// short, the next handle that leases goes on with it.
const TAKING_UP: &str = "seenlog:taking-up";

impl Store {
    pub(super) fn change_rules_and_take_up(&self, add: &[Rule], remove: &[Rule]) -> Result<()> {
        let lifts_any = self.keeps_history() && {
            let before = self.driver().rules()?;
            let after = before.changed(add, remove)?;
            before.iter().any(|(rule, _)| after.may_lift(rule, &before))
        };
        let change = || self.write(Vec::new(), &WriteBatch::of_rules(add, remove));
        let outcome = match lifts_any {
            true => {
                self.set_value(TAKING_UP, "").and_then(|()| change()).and_then(|_| self.take_up())
            }
            false => change().and_then(|_| self.take_up_refused()),
        };
        outcome.inspect_err(|_| self.has_leased().store(false, Ordering::Release))
    }

    /// Does what an earlier change of the rules has left undone, if anything.
    pub(super) fn take_up_refused(&self) -> Result<()> {
        let is_due = self.keeps_history() && self.value(TAKING_UP)?.is_some();
        if is_due { self.take_up() } else { Ok(()) }
    }

    /// A link that another rule refuses now is pushed too, and so gets that rule as its reason.
    fn take_up(&self) -> Result<()> {
        let (rules, keying) = (self.driver().rules()?, Keying(self.normalization()));
        self.push_again(UrlState::Refused, |link| {
            let (reason, push) = (link.reason.as_deref().unwrap_or_default(), link.to_push());
            let rule = push.and_then(|it| rules.refusal(keying, &it.fields(Default::default())));
            Firmness::of(reason) == Firmness::Rule && rule.is_none_or(|it| it.reason() != reason)
        })?;
        self.remove_value(TAKING_UP)
    }
}
