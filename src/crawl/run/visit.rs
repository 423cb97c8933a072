//! One entry that is being crawled, and what it shares with all the others.

use url::Url;

use super::page::Callback;
use super::scope::Scope;
use super::summary::{Cause, Tally};
use crate::crawl::note::{Capture, Note};
use crate::crawl::settings::Crawl;
use crate::{Entry, Result, Store};

pub struct Context<'a> {
    pub store: &'a Store,
    pub settings: &'a Crawl,
    pub scope: Scope<'a>,
    pub tally: Tally,
    pub on_page: Callback<'a>,
}

pub struct Visit<'a> {
    pub context: &'a Context<'a>,
    pub entry: &'a Entry,
    pub url: Url,
    pub note: Note,
}

impl Visit<'_> {
    /// What the page may be found equal to. For an archive, only what is in one will do.
    pub fn last(&self) -> Option<&Capture> {
        let has_archive = self.context.settings.warc.is_some();
        self.note.last.as_ref().filter(|last| last.record.is_some() || !has_archive)
    }

    /// Counts what is left out, unless an earlier visit has.
    pub fn count(&self, cause: Cause, url: &Url) {
        if self.note.last.is_none() {
            self.context.tally.count(cause, url);
        }
    }

    pub fn is_on_host_of_page(&self) -> bool {
        let via = self.note.via.as_deref().and_then(|via| Url::parse(via).ok());
        via.is_some_and(|via| via.host() == self.url.host())
    }

    /// Whether it is here only because a page of another domain embeds it. It then gets no cookies,
    /// or any page could have the crawler save what only the user may see.
    pub fn is_stranger(&self) -> Result<bool> {
        Ok(self.note.is_third_party && !self.context.scope.includes(&self.url)?)
    }
}
