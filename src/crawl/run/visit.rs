//! One entry that is being crawled, and what it shares with all the others.

use std::sync::Arc;

use url::Url;

use super::page::Callback;
use super::scope::Scope;
use super::summary::{Cause, Tally};
use crate::crawl::archive::Bodies;
use crate::crawl::note::{Capture, Note};
use crate::crawl::settings::Crawl;
use crate::worker::is_revisit;
use crate::{Entry, Result, Store};

pub struct Context<'a> {
    pub store: &'a Store,
    pub settings: &'a Crawl,
    pub scope: Scope<'a>,
    pub tally: Tally,
    /// Those of the archive, if there is one.
    pub bodies: Option<Arc<Bodies>>,
    pub on_page: Callback<'a>,
}

pub struct Visit<'a> {
    pub context: &'a Context<'a>,
    pub entry: &'a Entry,
    pub url: Url,
    pub note: Note,
}

impl Visit<'_> {
    /// The page that led here.
    pub fn via(&self) -> Option<&str> {
        self.entry.via().and_then(|via| str::from_utf8(via).ok()).or(self.note.via.as_deref())
    }

    /// The note of a plain link from this page.
    pub fn link_note(&self) -> Note {
        let via = (!self.context.store.keeps_history()).then(|| self.url.to_string());
        Note { via, ..Note::default() }
    }

    /// What the page may be found equal to. For an archive, only what is in one will do. Whoever
    /// asks for a page again by hand may have lost the last copy.
    pub fn last(&self) -> Option<&Capture> {
        let has_archive = self.context.settings.warc.is_some();
        let last = self.note.last.as_ref().filter(|last| last.record.is_some() || !has_archive);
        last.filter(|_| is_revisit(self.entry) || !self.note.chain.is_empty())
    }

    /// What a 304 may answer for. That brings no links, so the history would lose those it keeps.
    pub fn condition(&self) -> Option<&Capture> {
        self.last().filter(|last| !self.context.settings.check_links || last.links == Some(0))
    }

    /// Counts what is left out, unless an earlier visit has.
    pub fn count(&self, cause: Cause, url: &Url) {
        if self.note.last.is_none() {
            self.context.tally.count(cause, url);
        }
    }

    pub fn is_on_host_of_page(&self) -> bool {
        let via = self.via().and_then(|via| Url::parse(via).ok());
        via.is_some_and(|via| via.host() == self.url.host())
    }

    /// Whether it is only checked, or embedded by a page of another domain. It then gets no cookies,
    /// or any page could have the crawler save what only the user may see.
    pub fn is_stranger(&self) -> Result<bool> {
        Ok(self.note.is_check
            || self.note.is_third_party && !self.context.scope.includes(&self.url)?)
    }
}
