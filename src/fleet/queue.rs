//! The frontier, leases aside: pushing, listing, retrying and dropping.

use std::cell::OnceCell;
use std::collections::HashMap;

use super::row::{self, HostId};
use super::seen::yes_if_unsure;
use super::settings::random_id;
use super::shards::{Answer, Call};
use super::{Fleet, listing, scripts};
use crate::model::{Fields, Filter, List, Sweep, clip_name, tag_of};
use crate::{Push, Result};

impl Fleet {
    pub(super) fn push_links(&self, pushes: &[Push<'_>]) -> Result<Vec<bool>> {
        let (shards, digests) = (&self.shards, self.keying().digests_of_pushes(pushes));
        let (spots, chance) = (self.spots(&digests), random_id());

        let (mut answers, mut policy) = (vec![Answer::No; pushes.len()], shards.policy());
        let (mut unanswered, mut is_in_doubt) = ((0..pushes.len()).collect::<Vec<_>>(), false);
        while !unanswered.is_empty() {
            let counters = OnceCell::<HashMap<_, String>>::new();
            let add = |call: &mut Call<'_>, &index: &usize| {
                let push = &pushes[index];
                let group = shards.settings.chosen.group_by.written_group(push);
                let visit = if push.force { tag_of([chance, index as u64]) } else { 0 };
                let fields =
                    Fields { group: group.as_deref(), visit, ..push.fields(digests[index]) };
                let (name, rule) = (fields.group(), policy.rules.refusal(self.keying(), &fields));
                let counter = rule
                    .map_or("", |rule| &counters.get_or_init(|| policy.counters().collect())[rule]);
                let host = HostId::of(&shards.settings, &name);
                call.spot(&spots[index]);
                call.arg((push.force, counter, host.shard, &host.stem(push.priority)[..]));
                call.arg((
                    scripts::span_ms(push.after),
                    clip_name(&name),
                    row::body(&fields, List::Pending),
                ));
            };
            let (job, shard_of) =
                (scripts::PUSH.under(&policy), |&index: &usize| spots[index].shard);
            let sent =
                shards.send_each(job, &unanswered, shard_of, |call| call.key("refused"), add)?;

            let mut replies = sent.answers.into_iter();
            unanswered.retain(|&index| {
                let Some(answer) = replies.next().flatten() else { return true };
                answers[index] =
                    if is_in_doubt && answer == Answer::No { Answer::Unsure } else { answer };
                false
            });
            is_in_doubt |= sent.is_in_doubt;
            if sent.newer_policy > 0 {
                policy = shards.read_policy(sent.newer_policy)?.0;
            }
        }
        if !pushes.is_empty() {
            self.lessee.announce_change();
        }
        let enqueued = yes_if_unsure(&spots, &answers);
        let is_duplicate = |&(push, &is_in): &(&Push, &bool)| {
            !is_in
                && policy
                    .rules
                    .refusal(self.keying(), &push.fields(crate::Digest::default()))
                    .is_none()
        };
        self.lessee
            .counters
            .add_duplicates(pushes.iter().zip(&enqueued).filter(is_duplicate).count());
        Ok(enqueued)
    }

    pub(super) fn sweep(&self, sweep: Sweep, filter: &Filter) -> Result<u64> {
        let action = match sweep {
            Sweep::Retry => "retry",
            Sweep::Drop => "drop",
            Sweep::Prioritize(_) => {
                let (operation, cause) = ("a change of priority", "only a folder offers one");
                return Err(crate::Error::Unsupported { path: "a fleet".into(), operation, cause });
            }
        };
        self.shards.forward_all()?;
        let policy = self.shards.read_policy(0)?.0;
        let (mut picked, mut amended) = (Vec::new(), 0);
        for list in List::or_all(sweep.list()) {
            for row in listing::rows(&self.shards, list)? {
                let row = row?;
                picked.extend(filter.includes(&row.entry).then(|| (row.place, row.due_ms())));
                if picked.len() == scripts::AMEND.max_items {
                    amended += self.shards.amend(&policy, action, &std::mem::take(&mut picked))?;
                }
            }
        }
        amended += self.shards.amend(&policy, action, &picked)?;
        self.lessee.announce_change();
        Ok(amended)
    }
}
