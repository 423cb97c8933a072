//! Any change to a manifest, a journal's header, a snapshot, bitmaps, a run, a ledger, a catalog, a
//! dictionary or a history, with the checksums and sizes made good.
//! There is no right answer, but nothing may panic or hang.

use seenlog::internals::{FileName, Kind};

use crate::harness::forge::{decode_manifest, edit_header, edit_sealed, manifest, newest};
use crate::input::Input;
use crate::sample::Sample;

/// A sound manifest may ask for 2 GiB of bitmaps, and rightly gets them.
const LARGEST_LANE_WORDS: u64 = 1 << 14;
const LANE_LIMIT_WORDS: u64 = 1 << 27;

pub fn check(data: &[u8]) {
    let input = &mut Input(data);
    let sample = Sample::pick(input.byte());
    let disk = &sample.disk;
    let is_sealed = |name: &FileName| !matches!(name, FileName::Numbered(Kind::Journal, _));
    let names: Vec<_> = manifest(disk).names().filter(is_sealed).collect();
    let last = input.byte();
    for _ in 0..if names.is_empty() { 0 } else { input.byte() % 5 } {
        edit_sealed(disk, &names[usize::from(input.byte()) % names.len()], |file| {
            let is_footer = input.byte().is_multiple_of(2);
            input.mutate(if is_footer { &mut file.contents } else { &mut file.body });
        });
    }
    let header =
        [FileName::Manifest, newest(disk, Kind::Journal)].into_iter().nth((last % 4).into());
    if let Some(name) = header {
        edit_header(disk, &name, |value| (0..=last / 64).for_each(|_| input.mutate(value)));
    }
    let sizing = decode_manifest(disk).and_then(|manifest| manifest.settings.sizing);
    if !sizing.is_some_and(|it| (LARGEST_LANE_WORDS..=LANE_LIMIT_WORDS).contains(&it.lane_words)) {
        sample.work_out();
    }
}
