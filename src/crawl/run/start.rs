//! Sets a run up, and sees it to its end.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::available_parallelism;

use url::Url;

use super::crawler::Crawler;
use super::keys::link_to;
use super::page::{Callback, Page};
use super::scope::{SCOPE_VALUE, Scope};
use super::summary::{Summary, Tally};
use super::visit::Context;
use crate::crawl::archive::{self, Bodies};
use crate::crawl::facts::SiteFacts;
use crate::crawl::fetch::{Fetcher, Header, Secrets, Setup};
use crate::crawl::settings::Crawl;
use crate::crawl::urls::{only_site, seed_url};
use crate::worker::{Archive, LineFile, Link, News, Seeds, Sink, Supervisor, WorkError, Worker};
use crate::{HostChange, Rule, Store};

type Result<T> = std::result::Result<T, WorkError>;

/// What a store's first crawl sets against endless sites.
const TRAP_RULES: [Rule; 3] = [Rule::MaxLength(2048), Rule::MaxSegments(32), Rule::MaxRepeats(4)];

/// The first crawl makes it the store's default, which `seenlog host` and a flag can both override.
const POLITE_DELAY: std::time::Duration = std::time::Duration::from_secs(1);

/// Threads beyond the cores: for the leasing, for large pages, and for those that wait for the store.
const SPARE_THREADS: u32 = 4;

impl Crawl {
    /// Crawls until nothing is left or a limit is reached, and shows each page to `on_page`.
    ///
    /// That is called on several threads at once, before the page counts as done. So after a kill
    /// it may see a page again, with the same [`Page::visit_id`]. If it fails, the run ends with
    /// its error, and the page stays pending.
    ///
    /// This blocks, so async code must call it on a thread of its own.
    pub fn run(
        &self,
        store: &Store,
        on_page: impl Fn(&Page) -> std::result::Result<(), Box<dyn std::error::Error + Send + Sync>>
        + Sync,
    ) -> Result<Summary> {
        let setup = self.check()?;
        let seeds = self.seed_urls()?;
        let site = |name: &str| only_site(seeds.iter().cloned()).ok_or_else(|| unclear_site(name));
        let headers = self.headers.iter().map(|text| Header::parse(text));
        let secrets = headers
            .collect::<std::result::Result<_, _>>()
            .map_err(|cause| format!("cannot use a header: {cause}"))
            .and_then(|headers| Secrets::bind(headers, BTreeSet::new(), site))
            .map_err(WorkError::System)?;
        let parts = Parts { setup, secrets, sinks: self.open_sinks(store)?, feeds: Vec::new() };
        self.run_with(store, parts, self, &on_page)
    }

    /// Reads the files and the environment that the settings name.
    pub(crate) fn check(&self) -> Result<Setup> {
        Setup::new(self).map_err(WorkError::System)
    }

    pub(crate) fn check_store(&self, store: &Store) -> Result<()> {
        if self.check_links && !store.keeps_history() {
            let text = "--check-links leaves its answers in the history, and this store keeps none: name a new store";
            return Err(WorkError::System(text.into()));
        }
        Ok(())
    }

    fn seed_urls(&self) -> Result<Vec<Url>> {
        self.seeds.iter().map(|text| seed_url(text).map_err(WorkError::System)).collect()
    }

    pub(crate) fn open_sinks(&self, store: &Store) -> Result<Vec<Box<dyn Sink>>> {
        let mut sinks: Vec<Box<dyn Sink>> = Vec::new();
        // It comes first: it frees the store's values of finished files, and has a say in the lines.
        if let Some(folder) = &self.warc {
            sinks.push(Box::new(Archive::open(store, folder, self.warc_size, archive::WARC)?));
            archive::remember_folder(store, folder)?;
        }
        if let Some(path) = &self.output {
            sinks.push(Box::new(LineFile::open(store, path)?));
        }
        Ok(sinks)
    }

    pub(crate) fn run_with(
        &self,
        store: &Store,
        Parts { setup, secrets, sinks, feeds }: Parts,
        supervisor: &dyn Supervisor,
        on_page: Callback,
    ) -> Result<Summary> {
        self.check_store(store)?;
        let (is_resumed, budget) = (store.value(SCOPE_VALUE)?.is_some(), setup.budget);
        if !is_resumed {
            set_defaults(store)?;
        }
        let facts = SiteFacts::new(store)?;
        let scope = Scope::open(store, &self.scope, &facts)?;
        let bodies =
            self.warc.as_ref().map(|it| Bodies::open(store, it).map(Arc::new)).transpose()?;
        let context =
            Context { store, settings: self, scope, tally: Tally::default(), bodies, on_page };
        let fetcher = Fetcher::new(store, self, setup, secrets, &facts)?;

        let seeds = self.seed_urls()?;
        facts.set_seeds(&seeds)?;
        // An allow rule says where the crawl may go from its seeds, and need not match those.
        let link = |url| Link { is_exempt: true, ..link_to(store, url, Vec::new()) };
        let seeds: Vec<Link> = seeds.into_iter().map(link).collect();
        store.push_many(&seeds.iter().map(Link::push).collect::<Vec<_>>())?;

        let job = Crawler::new(&context, fetcher, budget, is_resumed)?;
        job.keep_state()?;

        let (jobs, follow, limit) = (budget.requests, self.follow, self.max_pages);
        let threads = available_parallelism().map_or(1, |cores| cores.get() as u32) + SPARE_THREADS;
        let worker = Worker { store, job: &job, supervisor, jobs, threads, follow, limit };
        let counts = worker.run(feeds, sinks);
        let kept = job.keep_state();
        let counts = counts?;
        kept?;
        Ok(Summary {
            done: counts.done,
            failed_attempts: counts.failed_attempts,
            bytes: context.tally.bytes(),
            omissions: context.tally.omissions(store)?,
        })
    }
}

/// What the command makes in its own way.
pub struct Parts {
    pub setup: Setup,
    pub secrets: Secrets,
    pub sinks: Vec<Box<dyn Sink>>,
    pub feeds: Vec<Box<dyn Seeds>>,
}

pub fn unclear_site(header: &str) -> String {
    format!(
        "it is not clear which site is to get the header {header}: name the site, as in --header 'https://example.com={header}: ...'"
    )
}

/// What the user has set already stands.
fn set_defaults(store: &Store) -> crate::Result<()> {
    let (own, kind) = (store.rules()?, std::mem::discriminant::<Rule>);
    let is_unset = |rule: &Rule| own.iter().all(|(own, _)| kind(own) != kind(rule));
    store.change_rules(&TRAP_RULES.into_iter().filter(is_unset).collect::<Vec<_>>(), &[])?;
    let defaults = store.host(b"*")?;
    let change = HostChange::new().delay(defaults.delay.unwrap_or(POLITE_DELAY));
    store.set_host(b"*", change.per_host(defaults.per_host.unwrap_or(1))).map(drop)
}

impl Supervisor for Crawl {
    fn stop_requests(&self) -> usize {
        self.stop.load(SeqCst).into()
    }

    /// The store logs what is parked, and which hosts rest.
    fn tell(&self, _: News) {}
}
