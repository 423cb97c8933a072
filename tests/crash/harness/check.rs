//! Crashing a copy of the disk, and holding what is recovered against the model.

use std::collections::BTreeSet;
use std::ops::AddAssign;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use seenlog::internals::{Clock, Fault, FileName, PowerCut, SimClock, SimDisk};
use seenlog::internals::{backup_with, repair_with, verify_with};
use seenlog::{Entry, Error, Result, Store, UrlState};

use super::forge::{manifest, name_of};
use super::model::{
    DIGESTS, GLANCES_MS, HOSTS, History, KEYS, Queued, States, Tag, View, payload, url,
};
use super::scenario::{Flavour, STORE, Setup};
use super::steering::{Steering, let_go};

/// How many recoveries deep crashes go.
const DEEPEST_CRASH: u32 = 3;

/// What was checked.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub kills: u64,
    pub power_cuts: u64,
    /// How many of those struck during a recovery.
    pub in_recovery: u64,
}

impl Tally {
    pub fn states(&self) -> u64 {
        self.kills + self.power_cuts
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.kills += other.kills;
        self.power_cuts += other.power_cuts;
        self.in_recovery += other.in_recovery;
    }
}

/// The disk and the model as they stood between two calls.
#[derive(Clone)]
pub struct Moment {
    pub disk: SimDisk,
    pub history: History,
    pub now_ms: u64,
    /// Whether an open has returned, so that the store must exist.
    pub is_created: bool,
}

impl Moment {
    /// The same moment after a power cut, or after a kill if there is none.
    pub fn crashed(&self, cut: Option<PowerCut>) -> Self {
        let (disk, history) = match cut {
            None => (self.disk.after_kill(), self.history.clone()),
            Some(cut) => (self.disk.after_power_cut(cut), self.history.after_power_cut()),
        };
        Self { disk, history, ..*self }
    }
}

pub struct Checker {
    pub setup: Setup,
    pub rng: Rng,
    pub tally: Tally,
}

impl Checker {
    /// Crashes a moment in several ways, and recovers from each.
    pub fn check(&mut self, moment: &Moment, depth: u32) {
        let mut crashes = vec![None];
        // With nothing unsynced, a power cut is a kill that promises less.
        if !moment.disk.is_synced() {
            let fixed = [PowerCut::LoseAll, PowerCut::KeepNames, PowerCut::KeepContents];
            crashes.push(Some(fixed[self.rng.usize(..fixed.len())]));
            crashes.extend([(); 2].map(|()| Some(PowerCut::Random(self.rng.u64(..)))));
        }
        for cut in crashes {
            let _note = Note(|| format!("after {cut:?} at depth {depth} of {:?}", moment.disk));
            self.tally.kills += u64::from(cut.is_none());
            self.tally.power_cuts += u64::from(cut.is_some());
            self.tally.in_recovery += u64::from(depth > 1);
            // A kill leaves things unsynced, so recovery from it has the most to get wrong.
            let odds = if cut.is_none() { 40 } else { 400 } * depth;
            let crash_again = depth < DEEPEST_CRASH && (self.rng.u32(..odds) == 0);
            self.recover(moment.crashed(cut), depth, crash_again);
        }
    }

    fn recover(&mut self, crashed: Moment, depth: u32, crash_again: bool) {
        let Moment { ref disk, ref history, now_ms, is_created } = crashed;
        let clock = Arc::new(SimClock::at(now_ms));
        let read = (self.rng.u8(..8) == 0).then(|| self.read(&crashed, &clock)).flatten();
        if let Some(view) = read.as_ref().filter(|_| self.rng.u8(..8) == 0) {
            self.salvage(&disk.after_kill(), &clock, view);
        }

        let copies = Arc::new(Mutex::new(Vec::new()));
        if crash_again {
            let (copies, watched) = (copies.clone(), disk.clone());
            disk.set_hook(move |call| {
                copies.lock().extend(call.kind.changes_disk().then(|| watched.after_kill()));
                None
            });
        }
        let store = self.setup.options(disk, &clock).create(!is_created).open(STORE);
        disk.clear_hook();
        let store = store.expect("a crash never needs a repair");
        let view = look(&store, self.setup.flavour, &clock).unwrap();
        let reopened = history.reopened(&view, now_ms);
        assert!(read.is_none_or(|read| read == view), "a reader and a writer disagree");

        for disk in copies.lock().drain(..) {
            self.check(&Moment { disk, ..crashed.clone() }, depth + 1);
        }
        if crash_again {
            let moment = Moment { history: reopened, is_created: true, ..crashed.clone() };
            self.check(&moment, depth + 1);
        }
        if self.rng.u8(..32) == 0 {
            self.finish_crawl(store, disk, &clock, view);
        } else {
            abandon(store, disk);
        }
    }

    /// What a reader finds, who must change nothing.
    fn read(&self, crashed: &Moment, clock: &Arc<SimClock>) -> Option<View> {
        crashed.disk.set_hook(|call| {
            assert!(!call.kind.changes_disk(), "a reader made the call {call:?}");
            None
        });
        let view = match self.setup.options(&crashed.disk, clock).read_only(true).open(STORE) {
            Err(Error::NotFound { .. }) if !crashed.is_created => None,
            reader => Some(look(&reader.unwrap(), self.setup.flavour, clock).unwrap()),
        };
        crashed.disk.clear_hook();
        view
    }

    /// What a crash leaves is sound, and a backup or a repair of it durably holds all of it.
    fn salvage(&self, disk: &SimDisk, clock: &Arc<SimClock>, view: &View) {
        let (options, store) = (self.setup.options(disk, clock), Path::new(STORE));
        let report = verify_with(store, options.setup()).unwrap();
        assert!(report.is_sound(), "{report:?}");
        backup_with(store, Path::new("/backup"), options.setup()).unwrap();
        let report = repair_with(store, Path::new("/repaired"), options.setup()).unwrap();
        assert!(report.is_safe() && report.losses.is_empty(), "{report:?}");
        let options = self.setup.options(&disk.after_power_cut(PowerCut::LoseAll), clock);
        for path in ["/backup", "/repaired"] {
            let copy = options.clone().read_only(true).open(path).unwrap();
            assert_eq!(look(&copy, self.setup.flavour, clock).unwrap(), *view, "{path}");
        }
    }

    /// A recovered store must be fit for work: no page is lost, and no file is left over.
    fn finish_crawl(&self, store: Store, disk: &SimDisk, clock: &Arc<SimClock>, mut view: View) {
        let flavour = self.setup.flavour;
        if flavour != Flavour::Bitmap {
            let_go(&store).unwrap();
            // That takes up each link that was refused, and leaves the other entries as they were.
            // If the rule had set an older entry of the link aside, that one comes back in its place.
            let freed = look(&store, flavour, clock).unwrap();
            let is_refused =
                |&key: &usize| view.states.0.get(key) == Some(&Some(UrlState::Refused));
            let (old, new): (Vec<_>, _) =
                freed.entries.iter().partition(|(tag, _)| view.entries.contains_key(tag));
            let mut taken_up = Vec::from_iter(new.iter().map(|(_, entry)| entry.key));
            taken_up.sort_unstable();
            let is_back = |key: &usize| {
                !taken_up.contains(key)
                    && freed.states.0[*key] == Some(UrlState::Pending)
                    && view.entries.values().any(|entry| entry.key == *key && !entry.is_failed)
            };
            assert_eq!(
                taken_up,
                Vec::from_iter((0..KEYS).filter(|key| is_refused(key) && !is_back(key)))
            );
            assert!(old.into_iter().eq(&view.entries));
            view.seen[0] |= taken_up.iter().map(|key| 1 << key).sum::<u64>();
            assert_eq!(freed.seen[0], view.seen[0]);
            view = freed;
            let pending = view.entries.iter().filter(|(_, entry)| !entry.is_failed);
            let mut fetched: Vec<_> = drain(&store, clock).unwrap().iter().map(tag_of).collect();
            fetched.sort_unstable();
            assert_eq!(fetched, Vec::from_iter(pending.map(|(&tag, _)| tag)));
            let done = view.entries.values().filter(|entry| !entry.is_failed);
            let done = BTreeSet::from_iter(done.map(|entry| entry.key));
            view.entries.retain(|_, entry| !done.contains(&entry.key));
            View { steering: view.steering, states: view.states, .. } =
                look(&store, flavour, clock).unwrap();
        }
        if flavour == Flavour::Expiring {
            view.seen = look(&store, flavour, clock).unwrap().seen;
        }
        store.compact().unwrap();
        store.close().unwrap();

        let disk = disk.after_power_cut(PowerCut::KeepNames);
        let reader = self.setup.options(&disk, clock).read_only(true).open(STORE).unwrap();
        assert_eq!(look(&reader, flavour, clock).unwrap(), view);
        let live: Vec<_> =
            manifest(&disk).names().chain([FileName::Manifest, FileName::Lock]).collect();
        assert!(
            disk.files().keys().all(|path| live.contains(&name_of(path))),
            "left over: {disk:?}"
        );
    }
}

/// Leases and completes all that is pending, and returns it.
pub fn drain(store: &Store, clock: &SimClock) -> Result<Vec<Entry>> {
    let (mut fetched, mut has_waited) = (Vec::new(), false);
    if store.stats()?.revisits > 0 {
        clock.advance(Duration::from_secs(10));
    }
    while let Some(leases) = store.lease_within(16, Duration::ZERO)? {
        if leases.is_empty() {
            if std::mem::replace(&mut has_waited, true) {
                break;
            }
            // Longer than any back-off or deferral of a workload.
            clock.advance(Duration::from_secs(10));
        }
        fetched.extend(leases.iter().map(|lease| Entry::clone(lease)));
        store.complete_all(leases)?;
    }
    Ok(fetched)
}

/// Drops a store without the work of closing it. The disk is of no use afterwards.
pub fn abandon<T>(store: T, disk: &SimDisk) {
    disk.set_hook(|_| Some(Fault::Io));
    drop(store);
}

/// Reads all that a store holds, and checks that its entries are whole and its counts right.
pub fn look(store: &Store, flavour: Flavour, clock: &SimClock) -> Result<View> {
    let (mut view, now_ms) = (View::default(), clock.wall_ms());
    for (glance, ahead_ms) in GLANCES_MS.into_iter().enumerate() {
        if glance > 0 && flavour != Flavour::Expiring {
            view.seen[glance] = view.seen[0];
            continue;
        }
        clock.set_wall_ms(now_ms + ahead_ms);
        let seen = store.contains_digests(&DIGESTS);
        clock.set_wall_ms(now_ms);
        view.seen[glance] = (0..).zip(seen?).map(|(key, seen)| u64::from(seen) << key).sum();
    }
    if flavour != Flavour::Bitmap {
        let (mut ids, mut counts) = (BTreeSet::new(), [(0, 0); HOSTS]);
        let listings =
            [(store.pending()?, 1, 0), (store.failed()?, 0, 1), (store.revisits()?, 0, 0)];
        for (entries, unfinished, failed) in listings {
            for entry in entries {
                let entry = entry?;
                assert!(ids.insert(entry.id()), "two entries have the id {}", entry.id());
                let found = queued(&entry, failed == 1);
                assert_eq!(
                    view.entries.insert(tag_of(&entry), found),
                    None,
                    "an entry is listed twice"
                );
                let count = &mut counts[found.key % HOSTS];
                *count = (count.0 + unfinished, count.1 + failed);
            }
        }
        view.steering = Steering::of(store, counts)?;
        view.states = states(store, &view)?;
    }
    let (stats, seen) = (store.stats()?, u64::from(view.seen[0].count_ones()));
    assert!(stats.keys == seen || (flavour == Flavour::Expiring && stats.keys > seen), "{stats:?}");
    let failed = view.entries.values().filter(|entry| entry.is_failed).count() as u64;
    let unfailed = view.entries.len() as u64 - failed;
    assert_eq!((stats.pending + stats.leased + stats.revisits, stats.failed), (unfailed, failed));
    assert_eq!(stats.done, view.steering.hosts.iter().map(|host| host.done).sum::<u64>());
    Ok(view)
}

/// Reads the history, and checks that whatever it says is queued has its entry.
fn states(store: &Store, view: &View) -> Result<States> {
    let bare =
        |key: usize| if view.seen[0] >> key & 1 == 1 { UrlState::Seen } else { UrlState::New };
    let mut states: Vec<_> = (0..KEYS).map(bare).collect();
    for status in store.history()? {
        let status = status?;
        let key = str::from_utf8(&status.url).unwrap().rsplit('/').next().unwrap().parse().unwrap();
        assert_eq!((states[key], &status.url), (bare(key), &url(key).into_bytes()), "{status:?}");
        states[key] =
            if status.state == UrlState::Leased { UrlState::Pending } else { status.state };
        let is_its_entry = |entry: &Queued| {
            (entry.key, entry.attempts, Some(entry.depth), entry.is_failed)
                == (key, status.attempts, status.depth, status.state == UrlState::Failed)
        };
        let is_queued = matches!(states[key], UrlState::Pending | UrlState::Failed);
        assert!(!is_queued || view.entries.values().any(is_its_entry), "{status:?}");
    }
    Ok(States(states.into_iter().map(Some).collect()))
}

pub fn tag_of(entry: &Entry) -> Tag {
    let tag = Tag::from_le_bytes(*entry.payload().first_chunk().expect("a payload has a tag"));
    assert!(entry.payload() == payload(tag), "the payload of {tag} has changed");
    tag
}

pub fn queued(entry: &Entry, is_failed: bool) -> Queued {
    let key = DIGESTS.iter().position(|&digest| digest == entry.digest()).expect("a known digest");
    assert_eq!(entry.url(), url(key).as_bytes());
    Queued {
        key,
        priority: entry.priority(),
        attempts: entry.attempts(),
        depth: entry.depth(),
        is_failed,
    }
}

/// Prints a line if a panic passes through its scope.
pub struct Note<F: Fn() -> String>(pub F);

impl<F: Fn() -> String> Drop for Note<F> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.0());
        }
    }
}
