//! How a page compares with the text that the crawl has met.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::fingerprint::Fingerprint;
use super::memory::{Key, Of, Spelling, TextMemory, UNWANTED};
use super::outline::{FILTER_PARAMETERS, Outline};
use super::words::mix;

/// A page counts in full once this share of it is new. Most of a page is its site's frame.
const AMPLE_SHARE: f32 = 0.2;
/// A whole site may say `noindex`, and its pages should still go by what they bring.
const UNWANTED_WORTH: f32 = 0.25;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    /// No text was given.
    #[default]
    Unknown,
    New,
    /// Only pages with more parameters, or unwanted ones, have had this text.
    Plainer,
    /// It was new when this same page was first fetched.
    Revisited,
    /// It has only dates, its own URL, or old lines in another order to tell it from other pages.
    Alike,
    /// Another page had the very same text.
    Repeat,
}

/// How a page compares with those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Novelty {
    pub verdict: Verdict,
    /// What it adds to a yield, in 255ths.
    worth: u8,
    /// Whether all that is new is a line or two, such as a count of results.
    #[serde(skip)]
    is_slight: bool,
    /// A bit for each value of its URL: a page that differed only in it had the same text.
    pub idle_values: u8,
    /// A bit for each value of its URL: a page that differed only in it lacked this page's text.
    pub telling_values: u8,
}

impl Novelty {
    pub fn is_fruitful(&self) -> bool {
        matches!(self.verdict, Verdict::New | Verdict::Plainer | Verdict::Revisited)
    }

    /// Whether the page is too slight to be trusted for this link. Filters that combine make up
    /// links without end, and now and then a page of theirs has a new count.
    pub fn doubts(&self, link: &[u8]) -> bool {
        self.is_slight && Outline::of(link).parameters() >= FILTER_PARAMETERS.into()
    }

    /// From 0 to 1.
    pub fn worth(&self) -> f32 {
        f32::from(self.worth) / 255.0
    }
}

/// Compares some pages with a memory and with each other, and gathers what they add to it.
#[derive(Default)]
pub struct Comparison {
    added: HashMap<Key, Spelling>,
    /// For [`TextMemory::add`].
    pub keys: Vec<u8>,
}

/// In the order in which a page is the less new for it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Met {
    Never,
    LessPlainly,
    Before,
}

impl Comparison {
    pub fn judge(&mut self, memory: &mut TextMemory, url: &[u8], page: &Fingerprint) -> Novelty {
        let outline = Outline::of(url);
        let spelling = if page.is_unwanted { UNWANTED } else { outline.parameters().min(2) as u16 };
        let mut meet = |of, hash| self.meet(memory, of, hash, spelling);
        let text = meet(Of::Text, page.content());
        let gist = meet(Of::Gist, page.gist).max(text);
        let runs = page.runs.iter().take_while(|_| gist != Met::Before).map(|run| {
            let whole = if run.whole == run.gist { gist } else { meet(Of::Run, run.whole) };
            meet(Of::Run, run.gist).max(whole).max(gist)
        });
        // What is new in a long page may be in a run that was left out.
        let mut parts: Vec<_> = runs.chain(page.is_sampled.then_some(gist)).collect();
        let count = |parts: &[Met]| parts.iter().filter(|&&met| met != Met::Before).count();
        let links: Vec<_> = page.links.iter().map(|&link| meet(Of::Link, link)).collect();
        // One new link is only the next step of a chain, which may have no end.
        if count(&links) > 1 {
            parts = links;
        }
        let (variants, whole) = outline.variants();
        let verdict = match parts.iter().min() {
            Some(Met::Never) => Verdict::New,
            Some(Met::LessPlainly) => Verdict::Plainer,
            _ if self.recall(memory, Of::Source, whole).is_some() => Verdict::Revisited,
            _ if text != Met::Before || page.is_unwanted => Verdict::Alike,
            _ => Verdict::Repeat,
        };
        let share = count(&parts) as f32 / parts.len().max(1) as f32;
        let worth =
            (share / AMPLE_SHARE).min(1.0) * if page.is_unwanted { UNWANTED_WORTH } else { 1.0 };
        let mut novelty = Novelty { verdict, worth: (worth * 255.0) as u8, ..Novelty::default() };
        novelty.is_slight = (1..=2).contains(&count(&parts));
        let mut is_known = |of, hash| self.meet(memory, of, hash, 0) == Met::Before;
        if novelty.is_fruitful() {
            is_known(Of::Source, whole);
        }
        if !page.is_unwanted {
            for ((hash, _), value) in variants.into_iter().zip(0..) {
                let has_sibling = is_known(Of::Variant, hash);
                let has_twin = is_known(Of::Variant, mix(hash, page.content()));
                novelty.idle_values |= u8::from(has_twin && verdict == Verdict::Repeat) << value;
                novelty.telling_values |= u8::from(has_sibling && verdict == Verdict::New) << value;
            }
            is_known(Of::Variant, whole);
            is_known(Of::Variant, mix(whole, page.content()));
        }
        novelty
    }

    fn recall(&self, memory: &mut TextMemory, of: Of, hash: u64) -> Option<Spelling> {
        let key = Key::new(of, hash, 0);
        self.added.get(&key).copied().or_else(|| memory.recall(key))
    }

    fn meet(&mut self, memory: &mut TextMemory, of: Of, hash: u64, spelling: Spelling) -> Met {
        let known = self.recall(memory, of, hash);
        if known.is_some_and(|known| known <= spelling) {
            return Met::Before;
        }
        self.added.insert(Key::new(of, hash, 0), spelling);
        self.keys.extend(Key::new(of, hash, spelling).0);
        known.map_or(Met::Never, |_| Met::LessPlainly)
    }
}
