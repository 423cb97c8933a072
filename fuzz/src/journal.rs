//! Any records and any bytes at the end of a journal, in frames whose checksums pass.
//!
//! The store must refuse them as damage, or answer as the frames before the first torn one say.

use seenlog::internals::{Clock, Kind};

use crate::harness::forge::{self, edit, manifest, newest};
use crate::harness::model::{DIGESTS, KEYS};
use crate::harness::scenario::{Flavour, LIFETIME_MS, STORE};
use crate::input::Input;
use crate::sample::{Sample, allow_damage};

pub fn check(data: &[u8]) {
    let input = &mut Input(data);
    let sample = Sample::pick(input.byte());
    let (manifest, now_ms) = (manifest(&sample.disk), sample.clock.wall_ms());
    let horizon = if sample.setup.flavour == Flavour::Expiring { now_ms - LIFETIME_MS } else { 0 };
    // `None` once raw bytes have gone into a frame: they may be marks too.
    let (mut expected, mut is_torn) = (Some(sample.view.seen[0]), false);

    edit(&sample.disk, &newest(&sample.disk, Kind::Journal), |journal| {
        while !input.is_empty() {
            let (choice, mut seen, mut payload) = (input.byte(), expected, Vec::new());
            for _ in 0..=choice % 4 {
                payload.extend(record(input, now_ms, horizon, &mut seen));
            }
            let offset = journal.len();
            let synced_to = [offset, 0, offset - 1][usize::from(choice / 4) % 3];
            let whole = forge::frame(&manifest, offset, synced_to, &payload);
            let mut frame = whole.clone();
            if choice >= 224 {
                input.mutate(&mut frame);
            }
            // Bytes that are torn off may be made good by those that follow.
            journal.extend(&frame);
            if !is_torn && whole.starts_with(&frame) && frame != whole {
                expected = None;
            }
            is_torn |= !frame.starts_with(&whole) || payload.is_empty();
            if !is_torn {
                expected = seen;
            }
            is_torn |= frame != whole;
        }
    });

    if let Some(reader) = allow_damage(sample.options().read_only(true).open(STORE)) {
        let seen = (0..).zip(reader.contains_digests(&DIGESTS).unwrap());
        let seen: u64 = seen.map(|(key, seen)| u64::from(seen) << key).sum();
        assert!(expected.is_none_or(|expected| expected == seen), "{seen:x}, not {expected:x?}");
    }
    sample.work_out();
}

fn record(input: &mut Input, now_ms: u64, horizon: u64, seen: &mut Option<u64>) -> Vec<u8> {
    let word = |input: &mut Input| match input.byte() {
        small @ ..250 => u64::from(small),
        large => u64::MAX >> (large - 250),
    };
    match input.byte() % 15 {
        0 => {
            *seen = None;
            input.bytes().to_vec()
        }
        1 => {
            let stamp = [0, 1, now_ms, u64::MAX][usize::from(input.byte() % 4)];
            let key = usize::from(input.byte()) % KEYS;
            // The stamp 1 is that of a key which never expires.
            let is_seen = stamp > horizon || stamp == 1;
            *seen = seen.map(|seen| seen & !(1 << key) | u64::from(is_seen) << key);
            forge::mark(stamp, &[DIGESTS[key].to_bytes()])
        }
        choice @ (2 | 12 | 14) => {
            // A serial number, a queue, a time, and a priority with a count of attempts.
            let mut row = [(); 4].map(|()| word(input).to_le_bytes()).as_flattened().to_vec();
            let url = input.bytes();
            row.extend([url.len() as u32, u32::MAX, 0, 0].map(u32::to_le_bytes).as_flattened());
            row.extend(word(input).to_le_bytes());
            row.extend(DIGESTS[usize::from(input.byte()) % KEYS].to_bytes());
            row.extend(url);
            if choice == 12 {
                // An event: its state, a flag, a time and an empty result, the row, and its links.
                let start = [&[input.byte() % 8, 0][..], &word(input).to_le_bytes(), &[0; 4]];
                row = [&start.concat()[..], &row, input.bytes()].concat();
            }
            [&[if choice == 12 { 12 } else { 2 }][..], &(row.len() as u32).to_le_bytes(), &row]
                .concat()
        }
        10 => {
            // Which change to the catalog it is, and then its fields.
            let change = [&[input.byte() % 6], input.bytes()].concat();
            [&[10][..], &(change.len() as u32).to_le_bytes(), &change].concat()
        }
        tag @ (4 | 7..=9) => {
            [&[tag][..], &word(input).to_le_bytes(), &word(input).to_le_bytes()].concat()
        }
        tag => [&[tag][..], &word(input).to_le_bytes()].concat(),
    }
}
