//! Which of a page's links are queued, and as what.

use url::Url;

use super::checking::link_to_check;
use super::keys::link_to;
use super::refusal::is_login;
use super::summary::Cause;
use super::visit::{Context, Visit};
use crate::crawl::extract::{self, Found, Kind, RobotRules};
use crate::crawl::fetch::{PageError, Response, robots_url};
use crate::crawl::note::{Note, Part};
use crate::crawl::urls::{domain_of, host_of, key_of, names_an_asset};
use crate::worker::{Link, Links};
use crate::{Digest, Result, Rule};

/// The reasons that the history keeps for a link that is not followed.
pub const OUT_OF_SCOPE: &str = "scope";
pub const NOFOLLOW: &str = "nofollow";

/// As many as a browser follows.
pub const MOST_REDIRECTS: usize = 20;
/// How often redirects that set cookies may come back to a URL.
const MOST_RETURNS: usize = 2;
/// Requisites and sitemaps pass the scope and the depth, so this is what ends an endless series.
const MOST_NESTING: u32 = 10;
const MOST_SITEMAPS: usize = 10_000;

impl Visit<'_> {
    /// The target is an entry of its own, so it too is fetched once, politely, and by the rules.
    /// Returns whether it is this very page again, and so takes its place.
    pub fn follow_redirect(
        &self,
        target: &Url,
        sets_cookie: bool,
        links: &mut Links,
    ) -> Result<bool, PageError> {
        let store = self.context.store;
        let has_new_cookie = sets_cookie || self.note.has_new_cookie;
        let mut chain = self.note.chain.iter().map(String::as_str).chain([self.url.as_str()]);
        let returns = chain.clone().filter(|&passed| passed == target.as_str()).count();
        if returns > if has_new_cookie { MOST_RETURNS } else { 0 } {
            let next_step = "if the site wants a login, give it with --cookies";
            return Err(PageError::Lasting(format!(
                "its redirects go round in a loop: {next_step}"
            )));
        }
        if self.note.chain.len() >= MOST_REDIRECTS {
            return Err(PageError::Lasting(format!(
                "more than {MOST_REDIRECTS} redirects in a row: if they do end, name their end as a seed"
            )));
        }
        let key = key_of(store, target.as_str());
        // Its key is seen, though no page has come of it yet.
        let is_forced = chain.any(|passed| key_of(store, passed) == key);
        let is_followed = is_forced || self.may_move_to(target)?;
        let last = self.last().cloned().filter(|_| *target == self.url);
        let note = Note { has_new_cookie, last, ..self.note_for_move(target)? };
        let link = Link { is_forced, ..self.move_to(target, note) };
        if !is_followed {
            return self.refuse_for_scope(target, link, links).map(|()| false);
        }
        links.add(link).map_err(PageError::Lasting)?;
        Ok(Digest::of(key) == self.entry.digest())
    }

    /// A refresh to the page's own key is followed once, if it may bring something else: at another
    /// spelling, or with a new cookie from a page that has nothing more to offer.
    fn refresh(
        &self,
        target: &Url,
        may_be_gate: bool,
        links: &mut Links,
    ) -> Result<Option<Link>, PageError> {
        let store = self.context.store;
        let key = key_of(store, target.as_str());
        let is_forced = key == key_of(store, self.url.as_str());
        let is_followed = match is_forced {
            true if self.note.chain.iter().any(|passed| key_of(store, passed) == key) => false,
            true => may_be_gate || *target != self.url,
            false => self.may_move_to(target)?,
        };
        let note = Note { has_new_cookie: may_be_gate, ..self.note_for_move(target)? };
        let link = Link { is_forced, ..self.move_to(target, note) };
        if is_followed || is_forced {
            return Ok(is_followed.then_some(link));
        }
        self.refuse_for_scope(target, link, links).map(|()| None)
    }

    fn may_move_to(&self, target: &Url) -> Result<bool> {
        if !self.note.is_of_start(self.entry) {
            return Ok(self.is_needed() || self.context.scope.includes(target)?);
        }
        // A site that sends its visitors off to log in has not moved.
        if !is_login(target) {
            if self.is_foreign(target) && !self.context.scope.includes(target)? {
                log::warn!("the seed {} has moved to {target}, and the scope with it", self.url);
            }
            self.context.scope.follow_seed(&self.url, target)?;
        }
        Ok(true)
    }

    /// Whether it is followed wherever it moves to. An image that was first met in a link may be
    /// shown by a later page.
    fn is_needed(&self) -> bool {
        self.note.part.is_some() || self.note.is_sitemap || self.is_linked_asset()
    }

    fn is_linked_asset(&self) -> bool {
        self.context.settings.wants_requisites()
            && !self.note.is_of_start(self.entry)
            && names_an_asset(&self.url)
    }

    fn note_for_move(&self, target: &Url) -> Result<Note> {
        // Within the scope, it may as well be a page about `node.js`.
        let is_requisite = self.is_linked_asset() && !self.context.scope.includes(target)?;
        Ok(Note {
            via: self.link_note().via,
            chain: self.note.chain.iter().cloned().chain([self.url.to_string()]).collect(),
            is_moved_seed: self.note.is_of_start(self.entry),
            part: self.note.part.or(is_requisite.then_some(Part::Requisite)),
            is_third_party: self.note.is_third_party || self.is_needed() && self.is_foreign(target),
            last: None,
            ..self.note
        })
    }

    /// No link is followed to get there, so it costs no depth. It goes before other pages, as the
    /// target may be good only for a while.
    fn move_to(&self, target: &Url, note: Note) -> Link {
        Link {
            depth: Some(self.entry.depth()),
            priority: self.entry.priority().max(1),
            is_exempt: self.entry.is_exempt(),
            is_pinned: note.is_moved_seed,
            ..link_to(self.context.store, target.clone(), note.encode())
        }
    }

    /// The history keeps the link as it would have been queued, for a wider scope to take up.
    fn refuse_for_scope(&self, url: &Url, link: Link, links: &mut Links) -> Result<(), PageError> {
        self.count(Cause::Scope, url);
        if self.context.settings.check_links {
            let check = link_to_check(self.context.store, url, self.link_note());
            links.add(Link { depth: link.depth, ..check }).map_err(PageError::Lasting)?;
        }
        links.refuse(link, OUT_OF_SCOPE);
        Ok(())
    }

    fn is_foreign(&self, url: &Url) -> bool {
        host_of(url) != host_of(&self.url) && domain_of(url) != domain_of(&self.url)
    }

    /// Whether its links count. A requisite is a page too, if a link to it would have been followed.
    /// But many sites answer with a page for any missing image, and that page has more of them.
    fn is_page(&self) -> Result<bool> {
        let Context { store, scope, .. } = self.context;
        let may_be_page = match self.note.part {
            None => return Ok(true),
            Some(Part::Frame) => true,
            Some(Part::Requisite) => self.note.nesting <= 1 && !names_an_asset(&self.url),
        };
        Ok(may_be_page
            && scope.includes(&self.url)?
            && store.refusing_rule(self.url.as_str(), self.entry.depth())?.is_none())
    }

    /// Returns whether a refresh takes the page's place.
    pub fn follow_links(
        &self,
        response: &Response,
        found: Found,
        is_html: bool,
        links: &mut Links,
    ) -> Result<bool, PageError> {
        let Context { store, settings, scope, .. } = self.context;
        let is_served = response.is_success();
        let is_document = self.note.part != Some(Part::Requisite);
        if found.links.is_empty() && found.nofollow.is_empty() {
            return Ok(false);
        }
        let is_page = is_served && self.is_page()?;
        if is_html && !is_page && !is_document {
            return Ok(false);
        }
        let plain = self.link_note().encode();
        // Those out of the scope too, or a wider scope alone would let them in.
        for url in found.nofollow.into_iter().filter(|_| is_page) {
            self.count(Cause::Nofollow, &url);
            links.refuse(link_to(store, url, plain.clone()), NOFOLLOW);
        }
        let may_be_gate = response.headers.contains_key("set-cookie")
            && found.links.iter().all(|link| link.kind != Kind::Page);
        let (nesting, mut is_replaced) = (self.note.nesting.saturating_add(1), false);
        let may_nest = nesting <= MOST_NESTING;
        let is_in_scope = scope.include(found.links.iter().map(|link| &link.url))?;
        for (extract::Link { url, kind }, is_in_scope) in found.links.into_iter().zip(is_in_scope) {
            let link = match kind {
                Kind::Requisite if may_nest => {
                    self.needed(url, Some(Part::Requisite), nesting, self.link_note())
                }
                Kind::Frame if may_nest && settings.wants_requisites() => {
                    self.needed(url, Some(Part::Frame), nesting, self.link_note())
                }
                Kind::Sitemap if may_nest && found.is_sitemap => {
                    let link = self.needed(url, None, nesting, self.link_note());
                    Link { depth: Some(self.entry.depth()), ..link }
                }
                Kind::Sitemap if !found.is_sitemap && !settings.sitemaps => continue,
                Kind::Refresh if is_served && self.note.chain.len() < MOST_REDIRECTS => {
                    let Some(link) = self.refresh(&url, may_be_gate, links)? else { continue };
                    is_replaced |= link.is_forced;
                    link
                }
                _ if !is_page => continue,
                _ if is_in_scope => {
                    Link { is_pinned: found.is_sitemap, ..link_to(store, url, plain.clone()) }
                }
                _ => {
                    self.refuse_for_scope(&url, link_to(store, url.clone(), plain.clone()), links)?;
                    continue;
                }
            };
            links.add(link).map_err(PageError::Lasting)?;
        }
        Ok(is_replaced)
    }

    /// A part of a page, or else a sitemap. It is fetched wherever it is.
    fn needed(&self, url: Url, part: Option<Part>, nesting: u32, plain: Note) -> Link {
        let note = Note {
            part,
            nesting,
            is_sitemap: part.is_none(),
            is_third_party: self.note.is_third_party || self.is_foreign(&url),
            ..plain
        };
        Link { is_exempt: true, ..link_to(self.context.store, url, note.encode()) }
    }

    /// Queues the sitemaps that the robots.txt of this page names.
    pub fn push_sitemaps(&self, rules: &RobotRules) -> Result<()> {
        let store = self.context.store;
        if rules.sitemaps().is_empty()
            || store.rules()?.iter().any(|(rule, _)| *rule == Rule::MaxDepth(0))
        {
            return Ok(());
        }
        let robots = Self { url: robots_url(&self.url), note: Note::default(), ..*self };
        let named = rules.sitemaps().iter().take(MOST_SITEMAPS);
        let urls = named.filter_map(|named| extract::location(&robots.url, named.as_bytes()));
        // No page's completion pushes them, so the store knows no referrer.
        let note = Note { via: Some(robots.url.to_string()), ..Note::default() };
        let sitemaps: Vec<_> = urls.map(|url| robots.needed(url, None, 1, note.clone())).collect();
        for some in sitemaps.chunks(100) {
            // The rules may be read from the store many times, and a push waits for the disk.
            let keys: Vec<_> = some.iter().map(|it| it.key.as_ref().unwrap_or(&it.url)).collect();
            if store.contains_many(&keys)?.contains(&false) {
                store.push_many(&some.iter().map(Link::push).collect::<Vec<_>>())?;
            }
        }
        Ok(())
    }
}
