//! Shorter paths to URLs that are known already.
//!
//! Two workers may meet here: one finds a shorter path to a page while the other completes it. The
//! first swaps the path into the page's record, and the second the page's links. Whoever is later
//! finds the record changed, and goes on from what the other wrote.

use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::HashSet;

use super::lookup::{Known, Queued};
use super::record::Record;
use super::table::Swap;
use crate::fleet::pushing::Link;
use crate::fleet::shards::{Answer, Call};
use crate::fleet::{Fleet, scripts};
use crate::model::{Fields, Firmness, Push, Status, UrlState, kept_links, referrer};
use crate::{Digest, Result};

/// A URL that can be reached by fewer links than its record says.
struct Path {
    key: Digest,
    depth: u32,
    via: Rc<[u8]>,
    /// Its record, as it is stored.
    stored: Record,
    known: Known,
    status: Status,
}

impl Fleet {
    /// Lowers the depths of these links' keys, and of all that lie behind them.
    ///
    /// The farthest go first. So after a crash, the page is fetched again and its link is still a
    /// shorter path, from which the rest is found again.
    pub(in crate::fleet) fn shorten_paths(&self, links: &[Link]) -> Result<()> {
        'afresh: loop {
            for level in self.shorter_paths(links)?.into_iter().rev() {
                if !self.record_paths(level)? {
                    continue 'afresh;
                }
            }
            return Ok(());
        }
    }

    /// In levels, each after the one that leads to it.
    fn shorter_paths(&self, links: &[Link]) -> Result<Vec<Vec<Path>>> {
        let mut open = BTreeMap::<u32, Vec<(Digest, Rc<[u8]>)>>::new();
        for Link { push, key, .. } in links {
            open.entry(push.depth.unwrap_or(0)).or_default().push((*key, push.via.into()));
        }
        let (mut levels, mut settled) = (Vec::new(), HashSet::default());
        while let Some((depth, mut reached)) = open.pop_first() {
            reached.retain(|&(key, _)| settled.insert(key));
            let spots: Vec<_> = reached.iter().map(|&(key, _)| self.shards.locate(key)).collect();
            let records = self.shards.read_records(&spots)?;
            let all = reached.into_iter().zip(spots.into_iter().zip(records));
            let (reached, records): (Vec<_>, Vec<_>) =
                all.filter(|(_, (_, record))| depth < record.depth).unzip();

            let (followed, mut level) = (self.shards.follow(records.clone())?, Vec::new());
            for (((key, via), (_, stored)), known) in reached.into_iter().zip(records).zip(followed)
            {
                let Some(status) = known.status(&self.shards)? else { continue };
                let page = Rc::<[u8]>::from(referrer(&status.url));
                for (link, step) in kept_links(&known.record.links) {
                    if let Some(depth) = step.map(|step| depth.saturating_add(step.into())) {
                        open.entry(depth).or_default().push((link, Rc::clone(&page)));
                    }
                }
                level.push(Path { key, depth, via, stored, known, status });
            }
            levels.push(level);
        }
        Ok(levels)
    }

    /// Returns false if another client has changed one of the URLs since it was read.
    fn record_paths(&self, paths: Vec<Path>) -> Result<bool> {
        let links: Vec<_> = paths.iter().filter_map(|path| self.link_let_in(path)).collect();
        let is_let_in: HashSet<_> = links.iter().map(|link| link.key).collect();
        let answers = self.send_links(&links)?;
        let unqueued = links.iter().zip(answers).filter(|&(_, answer)| answer == Answer::Shorter);
        // Such a key was marked meanwhile, or by `insert`, and gets its path as any other does.
        let is_marked: HashSet<_> = unqueued.map(|(link, _)| link.key).collect();
        let is_left = |path: &Path| !is_let_in.contains(&path.key) || is_marked.contains(&path.key);
        let paths: Vec<_> = paths.into_iter().filter(is_left).collect();
        if !self.shorten_entries(&paths)? {
            return Ok(false);
        }
        let swap = |Path { depth, via, stored, known, .. }| Swap {
            spot: known.spot,
            new: Record { depth, via: Some(via.to_vec()), ..stored.clone() },
            old: stored,
        };
        let swaps: Vec<_> = paths.into_iter().map(swap).collect();
        Ok(!self.shards.swap_records(&swaps)?.contains(&false))
    }

    /// A link that was refused as too deep may be let in now.
    fn link_let_in<'a>(&self, path: &'a Path) -> Option<Link<'a>> {
        let Path { key, depth, via, status, .. } = path;
        let is_by_rule = Firmness::of(status.reason.as_deref()?) == Firmness::Rule;
        let push = status.to_push().filter(|_| is_by_rule && status.state == UrlState::Refused)?;
        let push = Push { depth: Some(*depth), via, ..push };
        let is_let_in =
            self.shards.policy().rules.refusal(self.keying(), &push.fields(*key)).is_none();
        is_let_in.then_some(Link { push, key: *key, refusal: None })
    }

    /// So that a lease, and the rules that judge it, need no look at the history.
    fn shorten_entries(&self, paths: &[Path]) -> Result<bool> {
        let entries = paths.iter().filter_map(|path| Some((path, path.known.queued.as_ref()?)));
        let entries: Vec<_> = entries
            .filter(|(path, it)| !it.bytes.is_empty() && path.depth < it.row.entry.depth())
            .collect();
        let add = |call: &mut Call<'_>, (path, queued): &(&Path, &Queued)| {
            let fields = Fields { depth: path.depth, via: &path.via, ..queued.row.entry.fields() };
            let body = queued.row.body_with(&self.shards.settings, fields);
            call.arg((&queued.bytes, queued.row.due_ms(), body));
        };
        let job = scripts::SHORTEN.job();
        let answers =
            self.shards.ask_each(job, &entries, |(_, it)| it.row.place.shard, |_| (), add);
        self.lessee.announce_change();
        Ok(answers?.into_iter().all(|answer| answer == Answer::Yes))
    }
}
