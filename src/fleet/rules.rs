//! Reading and changing the fleet's policy, and the rules in it.

use std::collections::{HashMap, HashSet};

use super::net::Request;
use super::policy::Policy;
use super::shards::Shards;
use super::{Fleet, scripts};
use crate::Result;
use crate::model::RuleBook;

impl Fleet {
    pub(super) fn counted_rules(&self) -> Result<RuleBook> {
        let (policy, _) = self.shards.read_policy(0)?;
        let shards = self.shards.command_on_all::<HashMap<String, u64>>("HGETALL", "refused")?;
        let total = |counter| shards.iter().filter_map(|counts| counts.get(&counter)).sum();
        let mut rules = RuleBook::default();
        for (rule, counter) in policy.counters() {
            rules.add(rule.clone());
            rules.count_refusals(rule, total(counter));
        }
        Ok(rules)
    }

    /// `change` gets the policy and the server's time. It runs again if another change came first.
    ///
    /// The change is made in one step on the first shard. If its maker dies before it has told the
    /// other shards, the workers do that, and do the rest as they lease.
    pub(super) fn change_policy(
        &self,
        change: impl Fn(&Policy, u64) -> Result<Policy>,
    ) -> Result<()> {
        let (mut old, mut now_ms) = self.shards.read_policy(0)?;
        let new = loop {
            let changed = change(&old, now_ms)?.encode();
            match self.shards.exchange_policy(old.version, Some(changed))? {
                (true, new, _) => break new,
                (false, other, later_ms) => (old, now_ms) = (other, later_ms),
            }
        };
        self.announce(&old, &new)?;
        if old.defaults.quota != new.defaults.quota {
            self.file_all_hosts()?;
        }
        self.lessee.announce_change();
        Ok(())
    }

    fn announce(&self, old: &Policy, new: &Policy) -> Result<()> {
        let kept: HashSet<_> = new.counters().map(|(_, counter)| counter).collect();
        let mut gone: Vec<_> =
            old.counters().map(|(_, counter)| counter).filter(|c| !kept.contains(c)).collect();
        let mut behind: Vec<_> = (0..self.shards.count()).collect();
        while !behind.is_empty() {
            let requests = self.shards.unblocking(new, &behind, &gone);
            let mut replies = self.shards.servers.exchange::<bool>(&requests)?.into_iter();
            behind.retain(|_| replies.next().is_some_and(|reply| reply.value));
            gone.clear();
        }
        Ok(())
    }
}

impl Shards {
    /// A run of `unblock.lua` for each of `shards`. `gone` names the counters of removed rules.
    pub fn unblocking(&self, policy: &Policy, shards: &[usize], gone: &[String]) -> Vec<Request> {
        let (allow_holds, rule_holds) = policy.standing_holds();
        let request = |&shard: &usize| {
            let mut call = self.call_under(policy, &scripts::UNBLOCK, shard);
            call.key("refused");
            call.arg((policy.loosened, &allow_holds, rule_holds.len(), &rule_holds, gone));
            call.request()
        };
        shards.iter().map(request).collect()
    }
}
