//! Checking each line, and handing it to the part of the store that it belongs to.

use super::keys::KeyLoader;
use super::pages::PageLoader;
use crate::disk::drafted;
use crate::error::{Error, Result};
use crate::folder::engine::{Edit, Workspace};
use crate::folder::format::decode_value;
use crate::folder::format::v3::Learning;
use crate::folder::frontier::Catalog;
use crate::folder::index::BitmapIndex;
use crate::folder::tools::new_catalog::NewCatalog;
use crate::model::export::{Header, HostLine, Line};
use crate::model::{LAST_FORGET, Rule};

pub enum Loader<'a> {
    Bitmap(&'a Workspace, Box<BitmapIndex>),
    Exact(Box<ExactLoader<'a>>),
}

pub struct ExactLoader<'a> {
    catalog: NewCatalog<'a>,
    rules: Vec<(Rule, u64)>,
    keys: KeyLoader<'a>,
    pages: PageLoader<'a>,
}

impl<'a> Loader<'a> {
    pub fn new(space: &'a Workspace, header: &Header) -> Result<Self> {
        if let Some((sizing, bitmap)) = space.settings.sizing.zip(header.bitmap.as_ref()) {
            // A manifest holds no greater count.
            let index = BitmapIndex::new(sizing, bitmap.keys.min(1 << 60))?;
            return Ok(Self::Bitmap(space, index.into()));
        }
        let mut catalog = NewCatalog::new(space, Catalog::new(space.files.store_id));
        let tag = header.visit_tag.map(|tag| u64::from(tag).to_le_bytes());
        catalog.values.apply((LAST_FORGET, tag.as_ref().map(|tag| &tag[..])));
        let (keys, pages) = (KeyLoader::new(space, header.fleet_hash())?, PageLoader::new(space)?);
        Ok(Self::Exact(ExactLoader { catalog, rules: Vec::new(), keys, pages }.into()))
    }

    pub fn add(&mut self, line: Line) -> Result<()> {
        match (self, line) {
            (Self::Exact(exact), line) => exact.add(line),
            (Self::Bitmap(_, index), Line::Bits { lane, first_word, words }) => {
                let (theirs, odd_bytes) = words.as_chunks();
                let own = (lane < BitmapIndex::LANES && odd_bytes.is_empty())
                    .then(|| index.bitmap.lane_words_mut(lane).get_mut(first_word..))
                    .and_then(|rest| rest?.get_mut(..theirs.len()))
                    .ok_or_else(|| Error::invalid("bits", "they do not fit the bitmaps"))?;
                own.iter_mut().zip(theirs).for_each(|(own, &it)| *own |= u32::from_le_bytes(it));
                Ok(())
            }
            _ => Err(Error::invalid("line", "a store in bitmap mode holds only bits")),
        }
    }

    /// The store's files, and how many keys it has.
    pub fn finish(self) -> Result<(Edit, u64)> {
        let mut edit = Edit::default();
        let keys = match self {
            Self::Exact(exact) => exact.finish(&mut edit)?,
            Self::Bitmap(space, index) => {
                let written = BitmapIndex::write(&space.files, || &*index)?;
                edit.bitmaps = drafted(Some(written), &mut edit.drafts);
                index.keys()
            }
        };
        Ok((edit, keys))
    }
}

impl ExactLoader<'_> {
    fn add(&mut self, line: Line) -> Result<()> {
        match line {
            Line::Key { digest, seen_ms } => self.keys.add_key(digest.into(), seen_ms),
            Line::Fingerprint { bucket, bits } => self.keys.add_fingerprint(bucket, bits.into()),
            Line::Entry(entry) => self.pages.add_entry(&entry),
            Line::History(history) => self.pages.add_history(&history, &mut self.keys),
            Line::Host(host) => self.add_host(&host),
            Line::Defaults(all) => all.profile().map(|it| self.catalog.hosts.set_defaults(it)),
            Line::Rule(rule) => rule.rule().map(|it| self.rules.push((it, rule.refused))),
            Line::Value(value) => self.catalog.set_value(value.change()?),
            Line::Patterns(piece) => self.learn(&piece),
            Line::Bits { .. } => Err(Error::invalid("bits", "the store is not in bitmap mode")),
            Line::Seenlog(_) | Line::End { .. } => {
                Err(Error::invalid("line", "another export starts here, before this one has ended"))
            }
        }
    }

    fn add_host(&mut self, host: &HostLine) -> Result<()> {
        let slot = self.catalog.enter(&host.name)?;
        let hosts = &mut self.catalog.hosts;
        hosts.set_profile(slot, host.profile()?, Some(&host.last_error));
        // A fleet may name a host twice.
        hosts.add_done(slot, host.done.saturating_sub(hosts.record(slot).done));
        hosts.set_asked(hosts.record(slot).id, host.asked_ms);
        Ok(())
    }

    fn learn(&mut self, mut piece: &[u8]) -> Result<()> {
        use Learning::{Host, ReleaseAll, TextBlock};
        match decode_value(&mut piece) {
            Some(learning @ (Host { is_own: false, .. } | ReleaseAll(true) | TextBlock(..))) => {
                self.catalog.learn(learning)
            }
            _ => Err(Error::invalid("patterns", "they are damaged; leave the line out")),
        }
    }

    fn finish(mut self, edit: &mut Edit) -> Result<u64> {
        let rules: Vec<_> = self.rules.iter().map(|(rule, _)| rule.clone()).collect();
        self.catalog.rules = self.catalog.rules.changed(&rules, &[])?;
        self.rules.iter().for_each(|(rule, count)| self.catalog.rules.count_refusals(rule, *count));
        if let Some(hash) = self.keys.finish(edit)? {
            let (name, value) = hash.to_value();
            self.catalog.set_value((&name, Some(value.as_bytes())))?;
        }
        self.pages.finish(edit)?;
        self.catalog.finish(&[], edit)?;
        Ok(edit.snapshots.iter().map(|snapshot| snapshot.marks).sum())
    }
}
