//! Depth is that of the shortest path, in whatever order pages are done, and through any crash.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use fastrand::Rng;
use seenlog::internals::{PowerCut, Step};
use seenlog::{Completion, Lease, Push, Rule, Store, UrlState};

use crate::rig::Rig;

/// Each page's links, and whether each is a redirect, which costs no depth.
struct Site(Vec<Vec<(usize, bool)>>);

fn number(url: &[u8]) -> usize {
    str::from_utf8(url).unwrap().parse().unwrap()
}

impl Site {
    fn random(pages: usize, rng: &mut Rng) -> Self {
        let links = |page: usize| {
            let others = Vec::from_iter((0..rng.usize(..3)).map(|_| rng.usize(..pages)));
            [(page + 1) % pages]
                .into_iter()
                .chain(others)
                .map(|to| (to, rng.u8(..4) == 0))
                .collect()
        };
        Self((0..pages).map(links).collect())
    }

    fn depths_within(&self, most: u32) -> BTreeMap<usize, u32> {
        let (mut depths, mut open) = (BTreeMap::new(), VecDeque::from([(0, 0)]));
        while let Some((page, depth)) = open.pop_front() {
            if depth <= most && depths.get(&page).is_none_or(|&known| depth < known) {
                depths.insert(page, depth);
                open.extend(
                    self.0[page].iter().map(|&(to, moves)| (to, depth + u32::from(!moves))),
                );
            }
        }
        depths
    }

    /// Holds leases back, puts them off and completes them together, all by chance.
    fn crawl(&self, store: &Store, rng: &mut Rng) {
        let mut out: Vec<Lease> = Vec::new();
        while let Some(leases) = store.lease_within(rng.usize(1..4), Duration::ZERO).unwrap() {
            out.extend(leases);
            rng.shuffle(&mut out);
            match rng.u8(..8) {
                0 => _ = store.defer(out.pop().unwrap(), Duration::ZERO).unwrap(),
                1 => {
                    _ = store.step(Step::Checkpoint).unwrap()
                        | store.step(Step::Compaction).unwrap()
                }
                _ => self.complete(
                    store,
                    out.split_off(out.len().saturating_sub(rng.usize(..3))),
                    rng,
                ),
            }
        }
    }

    fn complete(&self, store: &Store, leases: Vec<Lease>, rng: &mut Rng) {
        let names = Vec::from_iter((0..self.0.len()).map(|page| page.to_string()));
        let links = Vec::from_iter(leases.iter().map(|lease| {
            let link = |&(to, moves): &(usize, bool)| {
                let push = Push::new(&names[to]).priority(rng.i32(..).signum());
                if moves { push.depth(lease.depth()) } else { push }
            };
            Vec::from_iter(self.0[number(lease.url())].iter().map(link))
        }));
        let pages =
            leases.into_iter().zip(links.iter().map(|links| Completion::new().links(links)));
        store.complete_all(pages.collect()).unwrap();
    }

    /// Each page within the limit is done once, at its least depth, and via a page that links to it.
    fn assert_crawled(&self, store: &Store, most: u32) {
        let statuses = store.history().unwrap().map(Result::unwrap);
        let done = Vec::from_iter(statuses.filter(|status| status.state == UrlState::Done));
        let depths =
            BTreeMap::from_iter(done.iter().map(|it| (number(&it.url), it.depth.unwrap())));
        assert_eq!(depths, self.depths_within(most));
        assert_eq!(store.stats().unwrap().done, done.len() as u64);
        for (page, via) in
            done.iter().filter_map(|it| Some((number(&it.url), number(it.via.as_ref()?))))
        {
            let is_last_step = |&(to, moves): &(usize, bool)| {
                to == page && depths[&via] + u32::from(!moves) == depths[&page]
            };
            assert!(self.0[via].iter().any(is_last_step), "{via} to {page}");
        }
    }
}

fn rig() -> Rig {
    let mut rig = Rig::new();
    (rig.tuning.journal_limit_bytes, rig.tuning.compaction_width) = (3000, 3);
    rig.tuning.table_keys = Some(24);
    rig
}

fn limit(store: &Store, most: u32) {
    store.change_rules(&[Rule::MaxDepth(most)], &[]).unwrap();
}

#[test]
fn no_page_within_the_limit_is_lost_to_a_longer_path_and_a_greater_limit_fetches_none_again() {
    for seed in 0..100 {
        let (rng, store) = (&mut Rng::with_seed(seed), rig().open());
        let site = Site::random(60, rng);
        limit(&store, 3);
        store.push("0").unwrap();
        for most in [3, 5, 60] {
            limit(&store, most);
            site.crawl(&store, rng);
            site.assert_crawled(&store, most);
        }
    }
}

#[test]
fn a_crawl_that_is_crashed_at_any_call_ends_with_the_same_pages_and_depths() {
    for seed in 0..2 {
        let (rng, rig) = (&mut Rng::with_seed(seed), rig());
        let (site, store) = (Site::random(24, rng), rig.open());
        limit(&store, 3);
        store.push("0").unwrap();
        let kills = rig.kills_during(|| {
            site.crawl(&store, rng);
            limit(&store, 5);
            site.crawl(&store, rng);
        });
        for killed in kills {
            for crashed in [killed.cut(PowerCut::Random(rng.u64(..))), killed] {
                let store = crashed.open();
                site.crawl(&store, rng);
                let [(Rule::MaxDepth(most), _)] = store.rules().unwrap()[..] else { panic!() };
                site.assert_crawled(&store, most);
            }
        }
    }
}

#[test]
fn an_entry_that_was_set_aside_as_too_deep_comes_back_by_a_shorter_path() {
    let store = Rig::new().open();
    store.push(Push::new("deep").depth(5)).unwrap();
    limit(&store, 2);
    assert!(store.lease_blocking().unwrap().is_none());
    assert!(!store.push(Push::new("deep").depth(2)).unwrap());
    assert_eq!(store.lease_blocking().unwrap().unwrap().depth(), 2);
}
