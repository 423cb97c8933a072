//! Matching a text against many globs at about the cost of one.

use std::collections::BTreeMap;

use aho_corasick::{AhoCorasick, AhoCorasickKind};

use super::glob::glob_matches;

/// Up to this many bytes of literals, the fastest automaton still takes only a few megabytes.
const DENSE_LIMIT_BYTES: usize = 48 << 10;

/// Each glob is filed under a literal that a match must contain. One pass over a text finds the
/// literals in it, and only their globs are tried.
pub(crate) struct GlobSet {
    globs: Vec<String>,
    literals: AhoCorasick,
    /// For each literal, the globs that are filed under it.
    filed: Vec<Vec<usize>>,
    /// The globs that have no literal.
    unfiled: Vec<usize>,
}

impl GlobSet {
    pub fn new(globs: Vec<String>) -> Self {
        let pieces: Vec<_> = globs.iter().map(|glob| literals_of(glob.as_bytes())).collect();
        let mut uses = BTreeMap::<_, usize>::new();
        pieces.iter().flatten().for_each(|literal| *uses.entry(literal).or_default() += 1);
        let (mut by_literal, mut unfiled) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for (glob, literals) in pieces.iter().enumerate() {
            // A literal that many globs share, such as a site's address, would rule none out.
            match literals.iter().min_by_key(|&literal| (uses[literal], !literal.len())) {
                Some(literal) => by_literal.entry(literal).or_default().push(glob),
                None => unfiled.push(glob),
            }
        }
        let is_small =
            by_literal.keys().map(|literal| literal.len()).sum::<usize>() <= DENSE_LIMIT_BYTES;
        let kind = if is_small { AhoCorasickKind::DFA } else { AhoCorasickKind::ContiguousNFA };
        let literals = AhoCorasick::builder().kind(Some(kind)).build(by_literal.keys());
        let literals = literals.expect("rules are limited in number and in size");
        Self { globs, literals, filed: by_literal.into_values().collect(), unfiled }
    }

    /// The place in the list of the first glob that matches.
    pub fn first_match(&self, text: &[u8]) -> Option<usize> {
        let mut found = Vec::new();
        if !self.filed.is_empty() {
            found.extend(self.literals.find_overlapping_iter(text).map(|found| found.pattern()));
            found.sort_unstable();
            found.dedup();
        }
        let globs =
            found.iter().flat_map(|literal| &self.filed[literal.as_usize()]).chain(&self.unfiled);
        globs.copied().filter(|&glob| glob_matches(self.globs[glob].as_bytes(), text)).min()
    }
}

/// The runs of bytes between a glob's wildcards.
fn literals_of(glob: &[u8]) -> Vec<Vec<u8>> {
    let (mut literals, mut current, mut bytes) = (Vec::new(), Vec::new(), glob.iter().copied());
    while let Some(byte) = bytes.next() {
        match byte {
            b'*' | b'?' => literals.push(std::mem::take(&mut current)),
            b'\\' => current.push(bytes.next().unwrap_or(byte)),
            _ => current.push(byte),
        }
    }
    literals.into_iter().chain([current]).filter(|literal| !literal.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_set_finds_what_trying_each_glob_would(
            globs in prop::collection::vec(r"[ab€*?\\]{0,5}", 0..12),
            texts in prop::collection::vec(r"[ab€*\\]{0,5}", 30),
        ) {
            let set = GlobSet::new(globs.clone());
            for text in texts.iter().map(String::as_bytes) {
                let expected = globs.iter().position(|glob| glob_matches(glob.as_bytes(), text));
                prop_assert_eq!(set.first_match(text), expected);
            }
        }
    }
}
