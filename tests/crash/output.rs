//! An output file holds each done page's line once, wherever the power fails, and no byte of it is
//! destroyed that may be somebody's only copy.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use seenlog::internals::{Access, CallKind, Disk, Fault, PowerCut};
use seenlog::{Completion, Durability, OutputFile, Push, Result, Revisit, Store};

use crate::harness::scenario::STORE;
use crate::rig::Rig;

const FILE: &str = "/items";
const LIST: &str = "/.items.seenlog";
const PAGES: usize = 7;
const OLD: &str = "there before\n";

/// Longer than a sector, so that a power cut can tear it.
fn line(page: usize) -> String {
    format!("{page} {}\n", "x".repeat(700))
}

/// Completes what is ready, in one call. Page `n` links to the pages `2n + 1` and `2n + 2`.
fn step(store: &Store, output: &OutputFile) -> Result<bool> {
    let leases = store.lease_many(2)?;
    let number = |url: &[u8]| usize::from(url[0] - b'0');
    let pages = Vec::from_iter(leases.iter().map(|lease| number(lease.url())).map(|page| {
        let links = (2 * page + 1..=2 * page + 2).filter(|&link| link < PAGES);
        (Vec::from_iter(links.map(|link| link.to_string())), line(page))
    }));
    let pushes = pages.iter().map(|(links, _)| Vec::from_iter(links.iter().map(Push::new)));
    let pushes = Vec::from_iter(pushes);
    let done = leases
        .into_iter()
        .enumerate()
        .map(|(at, lease)| (lease, Completion::new().links(&pushes[at]), pages[at].1.as_bytes()));
    Ok(!output.complete_all(store, done.collect())?.is_empty())
}

fn crawl(rig: &Rig, durability: Durability) -> Result<()> {
    let store = rig.options().durability(durability).open(STORE)?;
    let output = OutputFile::open(&store, FILE)?;
    store.push("0")?;
    while step(&store, &output)? {}
    output.close(&store)?;
    store.close()
}

fn text(rig: &Rig) -> String {
    String::from_utf8(rig.disk.files().remove(Path::new(FILE)).unwrap()).unwrap()
}

#[track_caller]
fn assert_each_once(rig: &Rig, old: &str) {
    let text = text(rig);
    let mut lines = Vec::from_iter(text.strip_prefix(old).unwrap().split_inclusive('\n'));
    lines.sort_unstable();
    assert_eq!(lines, Vec::from_iter((0..PAGES).map(line)));
}

fn cuts(rig: &Rig, random: u64) -> impl Iterator<Item = Rig> {
    let fixed =
        [PowerCut::LoseAll, PowerCut::KeepNames, PowerCut::KeepContents].map(|cut| rig.cut(cut));
    fixed.into_iter().chain(rig.random_cuts(random)).chain([rig.killed()])
}

#[test]
fn a_power_cut_at_any_call_repeats_and_tears_no_line() {
    for (durability, old) in
        [(Durability::Sync, ""), (Durability::Process, ""), (Durability::Sync, OLD)]
    {
        let rig = Rig::new();
        if !old.is_empty() {
            rig.disk.put_file(Path::new(FILE), old.into()).unwrap();
        }
        for killed in rig.kills_during(|| crawl(&rig, durability).unwrap()) {
            for crashed in cuts(&killed, 8) {
                crawl(&crashed, durability).unwrap();
                assert_each_once(&crashed, old);
            }
        }
    }
}

#[test]
fn a_power_cut_while_recovering_from_a_kill_does_no_harm() {
    let rig = Rig::new();
    for first in rig.kills_during(|| crawl(&rig, Durability::Sync).unwrap()) {
        let recover = || {
            let store = first.open();
            OutputFile::open(&store, FILE).unwrap().close(&store).unwrap();
        };
        for second in first.kills_during(recover) {
            for crashed in cuts(&second, 1) {
                crawl(&crashed, Durability::Sync).unwrap();
                assert_each_once(&crashed, "");
            }
        }
    }
}

#[test]
fn a_call_that_fails_can_be_followed_by_another() {
    for failing in 0.. {
        let (rig, calls) = (Rig::new(), AtomicUsize::new(0));
        let store = rig.open();
        let output = OutputFile::open(&store, FILE).unwrap();
        store.push("0").unwrap();
        let has_failed =
            rig.once(move |_| calls.fetch_add(1, Relaxed) == failing, || Some(Fault::Io));
        for _ in 0..PAGES {
            // After a failed sync of the journal, every call fails until the store is reopened.
            let _ = step(&store, &output);
        }
        rig.disk.clear_hook();
        let _ = (output.close(&store), store.close());
        for crashed in cuts(&rig, 2) {
            crawl(&crashed, Durability::Sync).unwrap();
            assert_each_once(&crashed, "");
        }
        if !has_failed.load(Relaxed) {
            return assert!(failing > 10);
        }
    }
}

#[test]
fn a_lease_that_timed_out_writes_nothing() {
    let rig = Rig::new();
    let store = rig.open();
    let output = OutputFile::open(&store, FILE).unwrap();
    store.push("0").unwrap();
    let late = store.lease().unwrap().unwrap();
    rig.clock.advance(Duration::from_secs(3600));
    assert!(!output.complete(&store, late, Completion::new(), b"late\n").unwrap());
    assert_eq!(text(&rig), "");
}

/// The contents of the side files.
fn kept(rig: &Rig) -> Vec<String> {
    let files = rig.disk.files().into_iter();
    let kept = files.filter(|(path, _)| path.to_str().unwrap().starts_with("/items.kept-"));
    kept.map(|(_, bytes)| String::from_utf8(bytes).unwrap()).collect()
}

fn has_list(rig: &Rig) -> bool {
    rig.disk.files().contains_key(Path::new(LIST))
}

/// Does to the file what another program might: cuts it, and appends to what is left.
fn rewrite(rig: &Rig, length: usize, appended: &str) {
    let file = rig.disk.open(Path::new(FILE), Access::Write).unwrap();
    file.truncate(length as u64).unwrap();
    file.write_at(appended.as_bytes(), length as u64).unwrap();
    file.sync().unwrap();
}

/// A crawl that has made this many calls. The first saves one page, and the others two.
fn begun(steps: usize) -> (Rig, Store, OutputFile) {
    let rig = Rig::new();
    let store = rig.open();
    let output = OutputFile::open(&store, FILE).unwrap();
    store.push("0").unwrap();
    (0..steps).for_each(|_| assert!(step(&store, &output).unwrap()));
    (rig, store, output)
}

fn killed_after(steps: usize) -> Rig {
    begun(steps).0.killed()
}

/// Resumes the crawl, with a crash at each of its calls, and checks each ending.
fn resume_through_crashes(rig: &Rig, check: impl Fn(&Rig)) {
    for killed in rig.kills_during(|| crawl(rig, Durability::Sync).unwrap()) {
        for crashed in cuts(&killed, 1) {
            crawl(&crashed, Durability::Sync).unwrap();
            assert_each_once(&crashed, "");
            check(&crashed);
        }
    }
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(outcome: Result<T>, words: &str) {
    let message = outcome.unwrap_err().to_string();
    assert!(message.contains(words), "{message}");
}

#[test]
fn a_kill_at_any_call_leaves_no_other_file_in_the_end() {
    let rig = Rig::new();
    for killed in rig.kills_during(|| crawl(&rig, Durability::Sync).unwrap()) {
        crawl(&killed, Durability::Sync).unwrap();
        assert_eq!((kept(&killed).len(), has_list(&killed)), (0, false));
    }
}

#[test]
fn a_write_that_a_kill_broke_off_is_known_for_our_own() {
    let (rig, store, output) = begun(1);
    let lease = store.lease().unwrap().unwrap();
    let long = "y".repeat(20_000);
    let kills = rig.kills_during(|| {
        output.complete(&store, lease, Completion::new(), long.as_bytes()).unwrap();
    });
    let killed = kills.into_iter().find(|killed| text(killed).len() > long.len()).unwrap();
    rewrite(&killed, 2 * 4096, "");
    crawl(&killed, Durability::Sync).unwrap();
    assert_each_once(&killed, "");
    assert!(kept(&killed).is_empty());
}

#[test]
fn a_page_costs_one_sync_of_the_file_and_one_of_the_journal() {
    let (rig, store, output) = begun(1);
    let syncs = Arc::new(AtomicUsize::new(0));
    let counted = syncs.clone();
    rig.disk.set_hook(move |call| {
        counted.fetch_add(matches!(call.kind, CallKind::Sync | CallKind::SyncDir).into(), Relaxed);
        None
    });
    step(&store, &output).unwrap();
    assert_eq!(syncs.load(Relaxed), 2);
}

#[test]
fn an_older_copy_of_the_store_keeps_the_later_lines_in_a_side_file() {
    // Whether the later run was killed or ended, and even if it saved only once more.
    for (steps, is_closed) in [(1, false), (3, false), (3, true)] {
        let (rig, store, output) = begun(1);
        let older = rig.killed();
        (0..steps).for_each(|_| assert!(step(&store, &output).unwrap()));
        if is_closed {
            output.close(&store).unwrap();
        }
        let later = text(&rig).split_off(line(0).len());
        rewrite(&older, line(0).len(), &later);
        match rig.disk.files().remove(Path::new(LIST)) {
            Some(list) => older.disk.put_file(Path::new(LIST), list).unwrap(),
            None => older.disk.remove(Path::new(LIST)).unwrap(),
        }
        resume_through_crashes(&older, |ended| {
            let files = ended.disk.files();
            assert_eq!(files.values().filter(|bytes| *bytes == later.as_bytes()).count(), 1);
        });
    }
}

#[test]
fn what_was_copied_over_a_file_with_no_pages_yet_stays_in_it() {
    let killed = killed_after(0);
    rewrite(&killed, 0, OLD);
    crawl(&killed, Durability::Sync).unwrap();
    assert_each_once(&killed, OLD);
}

#[test]
fn a_torn_line_in_a_file_with_no_pages_yet_goes_to_a_side_file() {
    let killed = killed_after(0);
    rewrite(&killed, 0, "tor");
    crawl(&killed, Durability::Sync).unwrap();
    assert_each_once(&killed, "");
    assert_eq!(kept(&killed), ["tor"]);
}

#[test]
fn no_other_bytes_pass_for_the_append_that_was_under_way() {
    let rig = Rig::new();
    for killed in rig.kills_during(|| crawl(&rig, Durability::Sync).unwrap()) {
        if killed.disk.files().contains_key(Path::new(FILE)) {
            rewrite(&killed, text(&killed).len(), OLD);
            crawl(&killed, Durability::Sync).unwrap();
            assert!((text(&killed) + &kept(&killed).concat()).contains(OLD));
        }
    }
}

#[test]
fn the_pages_that_a_shortened_file_has_lost_are_fetched_again() {
    for length in [0, line(0).len(), 2000] {
        let killed = killed_after(3);
        rewrite(&killed, length, "");
        // A power cut may take the page list, and so make the next run refuse the file.
        killed.disk.open(Path::new(LIST), Access::Write).unwrap().sync().unwrap();
        killed.disk.sync_dir(Path::new("/")).unwrap();
        resume_through_crashes(&killed, |_| {});
    }
}

#[test]
fn a_page_comes_back_once_as_it_was_first_pushed() {
    let rig = Rig::new();
    let store = rig.open();
    let output = OutputFile::open(&store, FILE).unwrap();
    store.push(Push::new("u").key("k").group("g").priority(3).depth(4).payload("first")).unwrap();
    for _ in 0..2 {
        let again = Completion::new().revisit(Revisit::after(Duration::from_secs(1))).payload("x");
        assert!(output.complete(&store, store.lease().unwrap().unwrap(), again, b"u\n").unwrap());
        rig.clock.advance(Duration::from_secs(2));
    }
    output.close(&store).unwrap();
    rewrite(&rig, 0, "");
    OutputFile::open(&store, FILE).unwrap();
    let [page] = &store.lease_many(9).unwrap()[..] else { panic!() };
    assert_eq!((page.url(), page.payload(), &*page.group()), (&b"u"[..], &b"first"[..], &b"g"[..]));
    assert_eq!((page.priority(), page.depth(), store.stats().unwrap().revisits), (3, 4, 0));
    assert!(!store.contains("u").unwrap());
}

#[test]
fn a_loss_that_the_page_list_does_not_cover_is_an_error() {
    let killed = killed_after(1);
    killed.disk.remove(Path::new(LIST)).unwrap();
    let store = killed.open();
    step(&store, &OutputFile::open(&store, FILE).unwrap()).unwrap();
    rewrite(&killed, 0, "");
    assert_fails(OutputFile::open(&store, FILE), "first 703 bytes");
    assert_eq!(store.stats().unwrap().pending, 6);
}

#[test]
fn a_damaged_page_list_never_changes_a_file_for_the_worse() {
    let first = killed_after(2);
    let list = first.disk.files().remove(Path::new(LIST)).unwrap();
    for at in 0..list.len() {
        let mut flipped = list.clone();
        flipped[at] ^= 0x81;
        for damaged in [flipped, list[..at].to_vec()] {
            let (whole, emptied) = (first.killed(), first.killed());
            whole.disk.put_file(Path::new(LIST), damaged.clone()).unwrap();
            crawl(&whole, Durability::Sync).unwrap();
            assert_each_once(&whole, "");

            emptied.disk.put_file(Path::new(LIST), damaged).unwrap();
            rewrite(&emptied, 0, "");
            assert_fails(crawl(&emptied, Durability::Sync), "it has 0 bytes");
        }
    }
}

#[test]
fn a_file_that_is_emptied_at_any_call_stops_the_run_and_gets_no_hole() {
    for emptied_at in 0.. {
        let ((rig, store, output), calls) = (begun(1), AtomicUsize::new(0));
        let same = rig.clone();
        let has_run = rig.once(
            move |_| calls.fetch_add(1, Relaxed) == emptied_at,
            move || {
                rewrite(&same, 0, "");
                None
            },
        );
        let outcome = step(&store, &output);
        rig.disk.clear_hook();
        if !has_run.load(Relaxed) {
            return assert!(emptied_at > 10);
        }
        assert_fails(outcome.and_then(|_| step(&store, &output)), "cut short");
        assert_fails(output.close(&store), "cut short");
        store.close().unwrap();
        assert_eq!(text(&rig), "");
        crawl(&rig, Durability::Sync).unwrap();
        assert_each_once(&rig, "");
    }
}

#[test]
fn a_file_that_is_deleted_is_put_back() {
    let (rig, store, output) = begun(2);
    let before = text(&rig);
    rig.disk.remove(Path::new(FILE)).unwrap();
    let kills = rig.kills_during(|| assert_fails(step(&store, &output), "put back"));
    assert_eq!(text(&rig.cut(PowerCut::LoseAll)), before);
    for killed in kills {
        if !killed.disk.files().contains_key(Path::new(FILE)) {
            assert_fails(crawl(&killed, Durability::Sync), "put an empty file in its place");
            killed.disk.put_file(Path::new(FILE), Vec::new()).unwrap();
        }
        crawl(&killed, Durability::Sync).unwrap();
        assert_each_once(&killed, "");
    }
}

#[test]
fn a_file_that_took_the_name_is_left_alone() {
    let (rig, store, output) = begun(2);
    let before = text(&rig);
    rig.disk.put_file(Path::new(FILE), OLD.into()).unwrap();
    assert_fails(output.close(&store), "another file took its place");
    assert_eq!((text(&rig), kept(&rig)), (OLD.into(), vec![before]));
}

#[test]
fn what_another_program_appends_during_a_run_is_not_overwritten() {
    let (rig, store, output) = begun(2);
    rewrite(&rig, text(&rig).len(), OLD);
    assert_fails(step(&store, &output), "another program wrote to it");
    drop((output, store));
    crawl(&rig, Durability::Sync).unwrap();
    assert_each_once(&rig, "");
    assert_eq!(kept(&rig), [OLD]);
}
