//! The seen keys of an export, and a fleet's fingerprints.

use crate::error::{Error, Result};
use crate::folder::engine::{Edit, Workspace};
use crate::folder::index::{Mark, Scrambler, Union};
use crate::folder::tools::sorter::{MarkSorter, SCRATCH};
use crate::model::key::Digest;
use crate::model::{FORGOTTEN, FleetHash, SEEN};

pub struct KeyLoader<'a> {
    space: &'a Workspace,
    scrambler: Scrambler,
    hash: Option<FleetHash>,
    marks: MarkSorter<'a>,
    /// The stand-ins that are to be left out.
    needless: MarkSorter<'a>,
}

impl<'a> KeyLoader<'a> {
    pub fn new(space: &'a Workspace, hash: Option<FleetHash>) -> Result<Self> {
        let marks = MarkSorter::new(space, u64::MAX)?;
        let needless = MarkSorter::new(space, hash.map_or(0, |_| u64::MAX))?;
        Ok(Self { space, scrambler: Scrambler::new(space.files.store_id), hash, marks, needless })
    }

    pub fn add_key(&mut self, key: Digest, seen_ms: Option<u64>) -> Result<()> {
        if seen_ms.is_some_and(|ms| ms <= SEEN || !self.space.keys_expire()) {
            return Err(Error::invalid(
                "seen_ms",
                "it is for a store whose keys expire, and a time",
            ));
        }
        self.marks.add(&[Mark { stamp: seen_ms.unwrap_or(SEEN), ..self.mark(key) }])?;
        self.drop_fingerprint_of(key)
    }

    pub fn add_fingerprint(&mut self, bucket: u32, bits: u64) -> Result<()> {
        if self.hash.is_none_or(|hash| bucket >= hash.buckets.get()) {
            return Err(Error::invalid("fingerprint", "the first line names no such bucket"));
        }
        self.marks.add(&[self.mark(FleetHash::stand_in(bucket, bits))])
    }

    pub fn drop_fingerprint_of(&mut self, key: Digest) -> Result<()> {
        self.hash.map_or(Ok(()), |hash| self.needless.add(&[self.mark(hash.stand_in_for(key))]))
    }

    fn mark(&self, digest: Digest) -> Mark {
        Mark { key: self.scrambler.scramble(digest.to_bytes()), stamp: SEEN }
    }

    /// Returns the fleet's hash, if any key is known only by its fingerprint.
    pub fn finish(self, edit: &mut Edit) -> Result<Option<FleetHash>> {
        let Self { space, scrambler, hash, marks, needless } = self;
        let (needless, mut has_stand_ins) = (needless.finish()?, false);
        let all = Union::new(marks.sources(), space.limits.section_marks, FORGOTTEN, false);
        edit.add_snapshot(all.write(&space.files, SCRATCH + 1, |marks| {
            if let Some((needless, _)) = &needless {
                let (keys, open): (Vec<_>, Vec<_>) = marks.iter().map(|it| it.key).zip(0..).unzip();
                let mut stamps = vec![None; keys.len()];
                needless.look_up(&keys, &open, &mut stamps)?;
                let mut stamps = stamps.into_iter();
                marks.retain(|_| stamps.next() == Some(None));
            }
            let digest = |mark: &Mark| Digest::from_bytes(scrambler.unscramble(mark.key));
            has_stand_ins |= hash
                .is_some_and(|hash| marks.iter().any(|it| hash.stood_for(digest(it)).is_some()));
            Ok(())
        })?);
        Ok(hash.filter(|_| has_stand_ins))
    }
}
