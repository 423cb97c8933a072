//! `seenlog crawl`: a polite crawler that can be killed at any moment.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::value_parser;
use url::Url;

use crate::cli::crawl_memory::Memory;
use crate::cli::input_args::{InputArgs, ShapeArgs};
use crate::cli::lists::{Field, Input};
use crate::cli::running::{self, JobName, OutageArgs, SharingArgs, Terminal};
use crate::cli::store_args::{self, CreateArgs};
use crate::cli::term::units::{self, show_count};
use crate::cli::term::{Failure, Outcome, message, signals};
use crate::crawl::{self, Archive, Client, ClientSettings, CrawlSettings, Crawler, Header, Reach};
use crate::worker::{Counts, Sink, Worker};
use crate::{Error, Options, Store};

const JOB_NAME: JobName = ["request", "requests"];
const USER_AGENT: &str = concat!("seenlog/", env!("CARGO_PKG_VERSION"));

const WARC_BYTES: u64 = 1_000_000_000;
const PAGE_BYTES: u64 = 64 << 20;

const SAVING: &str = "What is saved";
const BOUNDS: &str = "How far it goes";
const PACE: &str = "How fast it goes";
const REQUESTS: &str = "Requests";

const AFTER_HELP: &str = "\
It obeys robots.txt, asks a host for one page a second, and stays on the seeds' hosts. After a crash
or Ctrl-C, run the same line again: each page is in --warc and --output exactly once. With neither,
a line of JSON for each page goes to standard output.

The store remembers what is saved and how, so a resume needs only the store and any secret headers.
It ends with exit 0, or 1 if pages are parked as failed or a host is down. A 404 is no failure.

Examples:
  seenlog crawl crawl.seen https://example.com/ --warc pages --requisites
  seenlog crawl docs.seen https://example.com/docs/ --scope https://example.com/docs/
  seenlog crawl news.seen --seeds sites.txt --output pages.jsonl --revisit 1d --follow";

/// Crawl web sites, and save each page exactly once
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    #[command(flatten)]
    store: CreateArgs,

    #[command(flatten)]
    sharing: SharingArgs,

    /// Where to start. A crawl that is resumed needs none
    #[arg(value_name = "URL", help_heading = None)]
    urls: Vec<String>,

    /// A list of more seeds (- is standard input), read as by `push --urls`. Repeatable
    #[arg(long, value_name = "FILE")]
    seeds: Vec<PathBuf>,

    /// The column or the JSON field of --seeds that holds the URL
    #[arg(long, value_name = "NAME", requires = "seeds")]
    field: Option<Field>,

    /// Each line of --seeds is one URL, even if the list looks like a table
    #[arg(long, requires = "seeds", conflicts_with = "field")]
    lines: bool,

    /// Report a line of --seeds that is no URL, and go on
    #[arg(long, requires = "seeds")]
    skip_invalid: bool,

    /// Go on waiting when nothing is left, for revisits or for more seeds
    #[arg(long)]
    follow: bool,

    /// Save requests and responses in this folder, as *.warc.gz
    #[arg(long, value_name = "DIR", help_heading = SAVING)]
    warc: Option<PathBuf>,

    /// Begin another WARC file once one is this large [default: 1GB]
    #[arg(long, value_name = "SIZE", help_heading = SAVING)]
    #[arg(value_parser = units::parse_size, requires = "warc")]
    warc_size: Option<u64>,

    /// Append a line of JSON for each page to this file
    #[arg(long, value_name = "FILE", help_heading = SAVING)]
    output: Option<PathBuf>,

    /// Also fetch images, styles, scripts and media
    #[arg(long, help_heading = SAVING)]
    requisites: bool,

    /// Fetch each page again after this long: sooner if it keeps changing, later if it does not
    #[arg(long, value_name = "TIME", help_heading = SAVING, value_parser = parse_revisit)]
    revisit: Option<Duration>,

    /// Go by this line alone, and not by what earlier runs saved or how they asked for it
    #[arg(long, help_heading = SAVING)]
    forget_settings: bool,

    /// Which links to follow: seeds (their hosts), any, a host, '*.example.com', or the start of a
    /// URL. Repeatable, and remembered [default: seeds]
    #[arg(long, value_name = "WHERE", help_heading = BOUNDS)]
    scope: Vec<Reach>,

    /// End once this many pages are done, those of earlier runs included
    #[arg(long, value_name = "N", help_heading = BOUNDS, value_parser = units::parse_count)]
    max_pages: Option<u64>,

    /// Go at most this many links from a seed. Remembered
    #[arg(long, value_name = "N", help_heading = BOUNDS)]
    max_depth: Option<u32>,

    /// Park a page that is larger, as sent or after decompression [default: 64MiB]
    #[arg(long, value_name = "SIZE", help_heading = BOUNDS, value_parser = units::parse_size)]
    max_size: Option<u64>,

    /// The time that a whole response may take
    #[arg(long, value_name = "TIME", default_value = "60s", help_heading = BOUNDS)]
    #[arg(value_parser = running::parse_timeout)]
    timeout: Duration,

    /// Do not read the sitemaps that robots.txt names
    #[arg(long, help_heading = BOUNDS)]
    no_sitemaps: bool,

    /// Let links and redirects lead to loopback, private and link-local addresses
    #[arg(long, help_heading = BOUNDS)]
    allow_private: bool,

    /// How many requests run at once, to all hosts together
    #[arg(long, short, value_name = "N", default_value_t = 16, help_heading = PACE)]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    jobs: u32,

    /// The most pages of one host that are being fetched or saved at once [default: 1]
    #[arg(long, value_name = "N", help_heading = PACE, value_parser = value_parser!(u32).range(1..))]
    per_host: Option<u32>,

    /// The least time between the starts of two requests to one host [default: 1s]
    #[arg(long, value_name = "TIME", help_heading = PACE, value_parser = units::parse_duration)]
    delay: Option<Duration>,

    #[command(flatten)]
    outage: OutageArgs,

    /// How often a page is tried before it is parked as failed
    #[arg(long, value_name = "N", default_value_t = 3, help_heading = PACE)]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    attempts: u32,

    /// The wait before the first retry. It doubles with each one
    #[arg(long, value_name = "TIME", default_value = "2s", help_heading = PACE)]
    #[arg(value_parser = units::parse_duration)]
    backoff: Duration,

    /// Who is asking, best with a way to reach you. robots.txt is read for its first word
    /// [default: seenlog/VERSION]
    #[arg(long, value_name = "TEXT", help_heading = REQUESTS, value_parser = parse_user_agent)]
    user_agent: Option<String>,

    /// Send 'Name: value' to the seed's site. With several sites, say which:
    /// `https://example.com=Name: value`. Repeatable
    // It is parsed later, as clap's errors would quote it.
    #[arg(long, value_name = "HEADER", help_heading = REQUESTS)]
    header: Vec<String>,

    /// Trust the authority in this PEM file, beside those of the system. Repeatable
    #[arg(long, value_name = "FILE", help_heading = REQUESTS)]
    ca_cert: Vec<PathBuf>,

    /// Find a host at this address, and do not ask the DNS. Repeatable
    #[arg(long, value_name = "HOST=ADDRESS", help_heading = REQUESTS, value_parser = parse_resolve)]
    resolve: Vec<(String, IpAddr)>,
}

fn parse_revisit(text: &str) -> Result<Duration, String> {
    let time = units::parse_duration_with_unit(text)?;
    Some(time).filter(|time| !time.is_zero()).ok_or_else(|| "it must be more than zero".into())
}

fn parse_user_agent(text: &str) -> Result<String, String> {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    if !is_plain || !text.starts_with(|first: char| first.is_ascii_alphanumeric()) {
        return Err("expected ASCII such as 'mybot/1.0 (+https://example.com/bot)'".into());
    }
    Ok(text.into())
}

fn parse_resolve(text: &str) -> Result<(String, IpAddr), String> {
    let parse = |(host, address): (&str, &str)| {
        let host = url::Host::parse(host.trim_end_matches('.')).ok()?;
        Some((host.to_string(), address.trim_matches(['[', ']']).parse().ok()?))
    };
    text.split_once('=')
        .and_then(parse)
        .ok_or_else(|| "expected such as example.com=192.0.2.1".into())
}

impl Args {
    fn check_urls(&self) -> Outcome<Vec<Url>> {
        if self.store.location().to_str().is_some_and(|store| crawl::web_url(store).is_ok()) {
            let text =
                "the store comes first, as in `seenlog crawl crawl.seen https://example.com/`";
            return Err(Failure::Usage(text.into()));
        }
        let check = |url: &String| {
            // What comes before an `@` may be a password.
            let shown = url.rsplit('@').next().unwrap_or_default();
            crawl::web_url(url)
                .map_err(|cause| Failure::Usage(format!("cannot crawl {shown}: {cause}")))
        };
        self.urls.iter().map(check).collect()
    }

    fn check_seeds(&self) -> Outcome<Vec<Input>> {
        if self.seeds.is_empty() {
            return Ok(Vec::new());
        }
        let (files, skip_invalid) = (self.seeds.clone(), self.skip_invalid);
        let shape = ShapeArgs { field: self.field.clone(), urls: true, lines: self.lines };
        let input = InputArgs { files, shape, raw: false, skip_invalid };
        let input = input.check(self.store.location())?;
        Ok(if self.follow { input.follow_pipes() } else { vec![input] })
    }

    fn check_headers(&self) -> Outcome<Vec<Header>> {
        let refuse = |cause| Failure::Usage(format!("cannot use a --header: {cause}"));
        self.header.iter().map(|text| Header::parse(text).map_err(refuse)).collect()
    }

    /// What this line says of the settings that a store remembers.
    fn memory(&self, headers: &[Header]) -> Memory {
        let harmless = self.header.iter().zip(headers).filter(|(_, header)| !header.is_secret());
        Memory {
            warc: self.warc.clone(),
            warc_size: self.warc_size,
            output: self.output.clone(),
            requisites: self.requisites,
            revisit: self.revisit,
            max_size: self.max_size,
            no_sitemaps: self.no_sitemaps,
            user_agent: self.user_agent.clone(),
            resolve: self.resolve.clone(),
            headers: harmless.map(|(text, _)| text.clone()).collect(),
            ..Memory::default()
        }
    }

    fn client(&self, memory: &Memory) -> Outcome<Client> {
        let settings = ClientSettings {
            user_agent: user_agent(memory).into(),
            timeout: self.timeout,
            authorities: self.ca_cert.clone(),
            fixed_names: memory.resolve.clone(),
            connections: self.jobs as usize,
        };
        Client::new(settings).map_err(Failure::Failed)
    }

    /// An old store keeps its own settings, and a new one normalises.
    fn open_store(&self) -> Outcome<Store> {
        let options = self.store.options().max_attempts(self.attempts).backoff(self.backoff);
        // The client keeps the time.
        let mut options = options.lease_timeout(Duration::MAX).shared(self.sharing.shared);
        options = store_args::set(options, Options::per_host, self.per_host);
        options = store_args::set(options, Options::host_delay, self.delay);
        options = self.outage.apply(options);
        let has_seeds = !(self.urls.is_empty() && self.seeds.is_empty());
        match self.store.open_frontier(options.create(has_seeds)) {
            Err(Failure::Store(error @ Error::NotFound { .. })) => {
                Err(Failure::Failed(format!("{error}: to begin a crawl, name a URL or --seeds")))
            }
            opened => opened,
        }
    }

    fn settings(&self, memory: &Memory, scope: Vec<Reach>) -> CrawlSettings {
        CrawlSettings {
            scope,
            product: user_agent(memory).split(['/', ' ']).next().unwrap_or_default().into(),
            delay: self.delay,
            attempts: self.attempts,
            max_size: memory.max_size.unwrap_or(PAGE_BYTES),
            revisit: memory.revisit,
            wants_requisites: memory.requisites,
            wants_sitemaps: !memory.no_sitemaps,
            wants_records: memory.warc.is_some(),
            allows_private: self.allow_private,
        }
    }
}

fn user_agent(memory: &Memory) -> &str {
    memory.user_agent.as_deref().unwrap_or(USER_AGENT)
}

fn open_sinks(store: &Store, memory: &Memory) -> Outcome<Vec<Box<dyn Sink>>> {
    let mut sinks: Vec<Box<dyn Sink>> = Vec::new();
    // It is opened first, because it frees the store's values of files that are finished.
    if let Some(folder) = &memory.warc {
        sinks.push(Box::new(Archive::open(store, folder, memory.warc_size.unwrap_or(WARC_BYTES))?));
    }
    if memory.output.is_some() || memory.warc.is_none() {
        sinks.insert(0, running::open_lines(store, memory.output.as_deref())?);
    }
    Ok(sinks)
}

pub fn run(args: Args) -> Outcome {
    // Without quotes, the value of a header would be shown as a URL that is wrong.
    let headers = args.check_headers()?;
    let (urls, seeds) = (args.check_urls()?, args.check_seeds()?);
    // A certificate that cannot be read is refused before a store is made.
    args.client(&Memory::default())?;
    args.sharing.run(|| args.open_store(), |store| crawl(store, &args, headers, &urls, seeds))
}

fn crawl(
    store: &Store,
    args: &Args,
    headers: Vec<Header>,
    urls: &[Url],
    seeds: Vec<Input>,
) -> Outcome {
    let (started, location) = (Instant::now(), args.store.location());
    let mut memory = args.memory(&headers);
    if !args.forget_settings {
        memory = memory.filled_in(store, location)?;
    }
    let secrets = memory.bind(store, headers, urls, !seeds.is_empty())?;
    let sinks = open_sinks(store, &memory)?;
    memory.save(store, location)?;
    let scope = crawl::prepare_store(store, &args.scope, args.max_depth)?;
    let job = Crawler::new(store, args.client(&memory)?, secrets, args.settings(&memory, scope));
    job.push_seeds(urls)?;

    let limit = args.max_pages;
    let jobs = running::fit_to_file_limit(args.jobs, JOB_NAME);
    let seeds = running::read_seeds(seeds, args.store.memory())?;
    let terminal = Terminal::new(args.attempts, JOB_NAME);
    let worker =
        Worker { store, job: &job, supervisor: &terminal, jobs, follow: args.follow, limit };
    let counts = running::outcome_of(worker.run(seeds, sinks))?;
    drop(terminal);
    summarize(store, args, &memory, counts, started.elapsed())?;
    signals::check()?;
    running::check_leftovers(store, args.store.location())
}

fn summarize(
    store: &Store,
    args: &Args,
    memory: &Memory,
    counts: Counts,
    time: Duration,
) -> Outcome {
    let stats = store.stats()?;
    let pending = show_count(stats.pending);
    let next_step = if signals::count() > 0 {
        format!("{pending} pending: run the same line again to resume")
    } else if stats.pending > 0 && args.max_pages.is_some_and(|most| stats.done >= most) {
        format!("{pending} pending: raise --max-pages to go on")
    } else if stats.pending > 0 {
        format!("{pending} pending and held back")
    } else if stats.revisits > 0 {
        format!("{} to revisit", show_count(stats.revisits))
    } else if stats.failed > 0 {
        format!("{} parked", show_count(stats.failed))
    } else if counts.done == 0 {
        "nothing was left to fetch: to crawl afresh, name a new store".into()
    } else {
        let places =
            memory.warc.iter().chain(&memory.output).map(|path| path.display().to_string());
        match places.collect::<Vec<_>>().join(" and ") {
            places if places.is_empty() => {
                "nothing is left: --warc would have kept the pages".into()
            }
            places => format!("nothing is left: see {places}"),
        }
    };
    let (counts, seconds) = (running::describe(counts), time.as_secs_f64());
    message::say(format_args!(
        "{counts} in {seconds:.1} s; {} done in all, {next_step}",
        show_count(stats.done)
    ));
    Ok(())
}
