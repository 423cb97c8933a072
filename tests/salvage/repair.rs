use std::collections::BTreeSet;
use std::ops::Range;

use seenlog::internals::{CallKind, Disk, Fault};
use seenlog::{Error, Mode, Push, RepairReport, Store};

use crate::samples::Sample;
use crate::support::{Contents, DAY, World, drain, push, url, urls};

const PAGE_BYTES: usize = 4096;

/// Repairs `/store`, which held `original`, into `/new`, and holds the report to its word.
#[track_caller]
pub fn assert_repair_is_honest(world: &World, original: &Contents, case: &str) -> RepairReport {
    let report = world.repair("/store", "/new").unwrap_or_else(|error| panic!("{case}: {error}"));
    let saved = world.read_sound("/new");
    let counts = (saved.pending.len() as u64, saved.failed.len() as u64);
    assert_eq!((report.pending, report.failed), counts, "{case}");
    let (entries, was_queued) = (saved.entries(), original.entries());
    let mut stranded = was_queued.difference(&entries).filter(|key| saved.seen.contains(key));
    assert!(report.has_untraced_entries || stranded.next().is_none(), "{case}: {report:?}");
    // With several files lost, no sign of forgetting may be left, and only the words can warn.
    let has_lost_much = report.losses.len() > 1 || world.verify("/store").unwrap().files == 0;
    let says_so = report.losses.iter().any(|loss| loss.cost.contains("seen again"));
    let warns = report.has_revived_keys || (has_lost_much && says_so);
    assert!(warns || saved.seen.is_subset(&original.seen), "{case}: {report:?}");
    report
}

fn flip(world: &World, extension: &str, file: usize, offset: impl FnOnce(usize) -> usize) {
    world.edit(&world.paths("/store", extension)[file], |bytes| {
        let offset = offset(bytes.len());
        bytes[offset] ^= 0x10;
    });
}

fn read_new(world: &World, keys: usize) -> Contents {
    assert_eq!(world.verify("/new").unwrap().damage, []);
    Contents::among(&world.open("/new"), keys).unwrap()
}

/// One snapshot and one run, of many pages each.
fn large_frontier(entries: usize) -> World {
    let world = World::full_size();
    let store = world.open("/store");
    push(&store, 0..entries);
    store.compact().unwrap();
    world
}

/// Does each step in a frame of its own, and returns where each frame lies.
fn journal_of(world: &World, steps: &[&dyn Fn(&Store)]) -> Vec<Range<usize>> {
    let store = world.open("/store");
    let end = || store.stats().unwrap().journal_bytes as usize;
    let frame = |step: &&dyn Fn(&Store)| {
        let start = end();
        step(&store);
        start..end()
    };
    steps.iter().map(frame).collect()
}

fn insert(numbers: Range<usize>) -> impl Fn(&Store) {
    move |store| drop(store.insert_many(&urls(numbers.clone())).unwrap())
}

#[test]
fn a_sound_store_is_saved_whole_with_its_settings() {
    for sample in Sample::ALL {
        let world = sample.world();
        let report = world.repair("/store", "/new").unwrap();
        assert!(report.losses.is_empty() && report.is_safe());
        assert_eq!(report.keys, sample.contents(0).seen.len() as u64);
        assert_eq!(world.read_sound("/new"), sample.contents(0));
        assert!(sample.open(&world, "/new").insert(url(100)).unwrap());
    }
}

#[test]
fn saved_keys_expire_when_they_would_have() {
    let world = Sample::Expiring.world();
    assert!(world.repair("/store", "/new").unwrap().is_safe());
    world.clock.advance(21 * DAY);
    assert_eq!(world.read("/new").unwrap().seen, (20..66).collect());
}

#[test]
fn saved_entries_keep_their_order_reasons_waits_and_ids() {
    let world = Sample::Exact.world();
    assert!(world.repair("/store", "/new").unwrap().is_safe());
    let [old, new] = ["/store", "/new"].map(|path| {
        let store = world.open(path);
        push(&store, 100..101);
        let entries = store.pending().unwrap().chain(store.failed().unwrap()).map(Result::unwrap);
        let details = entries.map(|e| (e.id(), e.reason().map(str::to_owned), e.not_before()));
        (Vec::from_iter(details), drain(&store))
    });
    assert_eq!(old, new);
}

#[test]
fn losing_the_manifest_or_a_journals_header_loses_nothing_else() {
    for sample in Sample::ALL {
        let (without_manifest, without_header) = (sample.world(), sample.world());
        without_manifest.disk.remove("/store/MANIFEST".as_ref()).unwrap();
        flip(&without_header, "journal", 0, |_| 20);
        for world in [without_manifest, without_header] {
            let report = world.repair("/store", "/new").unwrap();
            assert_eq!((report.losses.len(), report.is_safe()), (1, true), "{report:?}");
            assert_eq!(world.read_sound("/new"), sample.contents(0));
        }
    }
}

#[test]
fn without_any_settings_nothing_is_guessed() {
    let world = Sample::Expiring.world();
    world.disk.remove("/store/MANIFEST".as_ref()).unwrap();
    flip(&world, "journal", 0, |_| 20);
    assert!(matches!(world.repair("/store", "/new"), Err(Error::Damaged { .. })));
    assert!(world.disk.list("/new".as_ref()).is_err());
}

#[test]
fn a_damaged_page_of_a_snapshot_costs_the_keys_on_it() {
    let world = large_frontier(3000);
    flip(&world, "snapshot", 0, |size| size / 2);
    let report = world.repair("/store", "/new").unwrap();
    assert!(report.losses[0].cost.starts_with("lost 256 of its 3000 keys"), "{report:?}");
    let saved = read_new(&world, 3000);
    assert_eq!((saved.seen.len(), saved.pending.len()), (3000 - 256, 3000));
    assert_eq!((report.keys, report.is_safe()), (3000 - 256, true));
}

#[test]
fn any_damaged_page_of_a_run_costs_a_few_entries_whose_keys_are_new_again() {
    let sound = large_frontier(2700);
    let size = sound.files("/store")[&sound.paths("/store", "run")[0]].len();
    let mut most_lost = 0;
    for offset in (0..size - PAGE_BYTES).step_by(PAGE_BYTES) {
        let world = sound.fork();
        flip(&world, "run", 0, |_| offset);
        let (report, saved) = (world.repair("/store", "/new").unwrap(), read_new(&world, 2700));
        assert_eq!(saved.seen, saved.entries(), "offset {offset}");
        assert_eq!(report.forgotten_entries + report.pending, 2700, "offset {offset}");
        assert!(report.is_safe(), "offset {offset}");
        most_lost = most_lost.max(report.forgotten_entries);
    }
    // A row takes about 100 bytes.
    assert!((40..=44).contains(&most_lost), "{most_lost}");
}

#[test]
fn entries_lost_with_their_index_are_untraced_unless_they_were_done() {
    let world = large_frontier(100);
    let run = &world.paths("/store", "run")[0];
    let drained = world.fork();
    assert_eq!(drain(&drained.open("/store")).len(), 100);
    for (world, is_untraced) in [(&world, true), (&drained, false)] {
        let zeroed = world.fork();
        zeroed.edit(run, |bytes| bytes[..3 * PAGE_BYTES + 1].fill(0));
        world.disk.remove(run).unwrap();
        for world in [world, &zeroed] {
            assert_eq!(world.repair("/store", "/new").unwrap().has_untraced_entries, is_untraced);
        }
    }
}

#[test]
fn losing_the_ledger_brings_done_entries_back_and_doubles_none() {
    let world = Sample::Exact.world();
    world.disk.remove(&world.paths("/store", "ledger")[0]).unwrap();
    assert!(world.repair("/store", "/new").unwrap().is_safe());
    let mut expected = Sample::Exact.contents(0);
    expected.pending.insert(1, 24);
    assert_eq!(world.read_sound("/new"), expected);
}

#[test]
fn a_damaged_frame_costs_its_own_keys_alone() {
    let world = World::full_size();
    let frames = journal_of(&world, &[&insert(0..10), &insert(10..20), &insert(20..30)]);
    for offset in frames[1].clone() {
        let world = world.fork();
        flip(&world, "journal", 0, |_| offset);
        assert!(world.repair("/store", "/new").unwrap().is_safe(), "offset {offset}");
        assert_eq!(world.read_sound("/new").seen, (0..10).chain(20..30).collect());
    }
}

#[test]
fn a_lost_forced_push_is_untraced_wherever_it_lies() {
    let force = |store: &Store| assert!(store.push(Push::new(&url(0)).force(true)).unwrap());
    let later = |store: &Store| push(store, 1..2);
    for steps in [&[&insert(0..1) as &dyn Fn(&_), &force][..], &[&insert(0..1), &force, &later]] {
        let world = World::full_size();
        let frames = journal_of(&world, steps);
        flip(&world, "journal", 0, |_| frames[1].end - 1);
        assert!(world.repair("/store", "/new").unwrap().has_untraced_entries);
        assert!(!world.read_sound("/new").seen.contains(&0));
    }
}

#[test]
fn a_lost_forget_is_redone_as_far_as_it_can_be_read_and_reported() {
    let world = World::full_size();
    let forget = |store: &Store| drop(store.forget_many(&urls(0..5)).unwrap());
    let frames = journal_of(&world, &[&insert(0..10), &forget, &insert(10..20)]);
    flip(&world, "journal", 0, |_| frames[1].end - 1);
    assert!(world.repair("/store", "/new").unwrap().has_revived_keys);
    assert_eq!(world.read_sound("/new").seen, (4..20).collect());
}

#[test]
fn a_lost_tombstone_is_reported() {
    let world = Sample::Exact.world();
    flip(&world, "snapshot", 1, |_| 0);
    let report = world.repair("/store", "/new").unwrap();
    assert!(report.has_revived_keys && report.losses[0].cost.contains("up to 4 forgotten"));
}

#[test]
fn a_damaged_page_of_bitmaps_makes_some_keys_new_and_none_seen() {
    let world = World::full_size();
    let options = world.options("/store").mode(Mode::Bitmap).capacity(100_000);
    let store = options.open("/store").unwrap();
    store.insert_many(&urls(0..2000)).unwrap();
    store.compact().unwrap();
    store.close().unwrap();
    flip(&world, "bitmaps", 0, |size| size / 3);
    assert!(world.repair("/store", "/new").unwrap().is_safe());
    // The page is an eighth of one lane.
    let seen = read_new(&world, 4000).seen;
    assert!((1650..1850).contains(&seen.len()) && seen.last() < Some(&2000), "{}", seen.len());
}

#[test]
fn a_file_that_cannot_be_read_is_damage() {
    for (path, _) in Sample::Exact.world().files("/store") {
        let (world, bad) = (Sample::Exact.world(), path.clone());
        world.disk.set_hook(move |call| {
            (call.kind == CallKind::Read && call.path == bad).then_some(Fault::Io)
        });
        assert_eq!(world.verify("/store").unwrap().damage[0].path, path);
        let report = assert_repair_is_honest(&world, &Sample::Exact.contents(0), "unreadable");
        assert_eq!(report.losses[0].damage.path, path);
    }
}

#[test]
fn damage_to_several_files_at_once_is_reported_honestly() {
    for (sample, seeds) in [(Sample::Exact, 0..700), (Sample::Expiring, 700..1000)] {
        let sound = sample.world();
        let files = sound.files("/store");
        for seed in seeds {
            let (world, mut rng) = (sound.fork(), fastrand::Rng::with_seed(seed));
            let harmed: BTreeSet<_> = (0..3).map(|_| rng.choice(files.keys()).unwrap()).collect();
            let has_settings = !harmed.contains(&&"/store/MANIFEST".into())
                || !harmed.contains(&sound.paths("/store", "journal")[0]);
            for path in harmed.into_iter().filter(|_| has_settings) {
                let start = rng.usize(..files[path].len());
                let end = files[path].len().min(start + rng.usize(1..200));
                match rng.u8(..4) {
                    0 => world.disk.remove(path).unwrap(),
                    1 => world.edit(path, |bytes| bytes.truncate(start)),
                    2 => world.edit(path, |bytes| bytes[start..end].fill(0)),
                    _ => world.edit(path, |bytes| rng.fill(&mut bytes[start..end])),
                }
            }
            let case = format!("seed {seed}");
            let report = assert_repair_is_honest(&world, &sample.contents(0), &case);
            assert_eq!(
                report.losses.is_empty(),
                world.verify("/store").unwrap().is_sound(),
                "{case}"
            );
        }
    }
}
