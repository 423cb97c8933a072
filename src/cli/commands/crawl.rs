//! `seenlog crawl`: a polite crawler that can be killed at any moment.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::value_parser;
use url::Url;

use super::rules;
use crate::cli::crawl_memory::Memory;
use crate::cli::crawl_summary;
use crate::cli::input_args::{InputArgs, ShapeArgs};
use crate::cli::lists::{Field, Input};
use crate::cli::running::{self, JobName, OutageArgs, SharingArgs, Terminal};
use crate::cli::store_args::{self, CreateArgs};
use crate::cli::term::{Failure, Outcome, signals, units};
use crate::crawl::{self, Crawl, Header, Parts, Reach};
use crate::{Error, Options, PatternChange, Rule, Store};

const JOB_NAME: JobName = ["request", "requests"];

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
  seenlog crawl crawl.seen https://example.com/ --warc pages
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

    /// Fetch each page's images, styles, scripts and media, from any host [default: with --warc]
    #[arg(long, help_heading = SAVING)]
    requisites: bool,

    /// Do not fetch those, even with --warc
    #[arg(long, help_heading = SAVING, conflicts_with = "requisites")]
    no_requisites: bool,

    /// Fetch each page again after this long: sooner if it keeps changing, later if it does not
    #[arg(long, value_name = "TIME", help_heading = SAVING, value_parser = parse_revisit)]
    revisit: Option<Duration>,

    /// Go by this line alone, and not by what earlier runs saved or how they asked for it
    #[arg(long, help_heading = SAVING)]
    forget_settings: bool,

    /// Which links to follow: seeds (their hosts), any, a host, host:port, '*.example.com', or the
    /// start of a URL. Repeatable, and remembered [default: seeds]
    #[arg(long, value_name = "WHERE", help_heading = BOUNDS)]
    scope: Vec<Reach>,

    /// Fetch no URL that matches, as in '*/calendar/*'. Repeatable, and remembered as a rule
    #[arg(long, value_name = "GLOB", help_heading = BOUNDS)]
    block: Vec<String>,

    /// Follow only the links that match one such glob. Repeatable, and remembered as a rule
    #[arg(long, value_name = "GLOB", help_heading = BOUNDS)]
    allow: Vec<String>,

    /// Follow the links of pages that say `nofollow`, on a site where you may. Remembered
    #[arg(long, help_heading = BOUNDS)]
    ignore_nofollow: bool,

    /// Ask once for each link that leaves the scope, for `seenlog broken` to list. Remembered
    #[arg(long, help_heading = BOUNDS, conflicts_with = "no_history")]
    check_links: bool,

    /// Take pages in the order in which they were found, and hold none back as a trap. Remembered
    #[arg(long, help_heading = BOUNDS)]
    no_patterns: bool,

    /// Fetch the URLs that are held back as traps, and hold none from now on. Remembered
    #[arg(long, help_heading = BOUNDS)]
    release_traps: bool,

    /// End once this many pages are done, those of earlier runs included
    #[arg(long, value_name = "N", help_heading = BOUNDS, value_parser = units::parse_count)]
    max_pages: Option<u64>,

    /// End once this much has been received, in earlier runs too
    #[arg(long, value_name = "SIZE", help_heading = BOUNDS, value_parser = units::parse_size)]
    max_bytes: Option<u64>,

    /// End this run after this long
    #[arg(long, value_name = "TIME", help_heading = BOUNDS, value_parser = units::parse_duration)]
    max_time: Option<Duration>,

    /// Go at most this many links from a seed. Remembered
    #[arg(long, value_name = "N", help_heading = BOUNDS)]
    max_depth: Option<u32>,

    /// Save only this much of a page, as sent or after decompression [default: 64MiB]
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

    /// The most requests that run at once [default: as many as the machine and its network bear]
    #[arg(long, short, value_name = "N", help_heading = PACE)]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    jobs: Option<u32>,

    /// The most pages of one host that are being fetched or saved at once [default: 1]
    #[arg(long, value_name = "N", help_heading = PACE, value_parser = value_parser!(u32).range(1..))]
    per_host: Option<u32>,

    /// The least time between the starts of two requests to one host [default: 1s]
    #[arg(long, value_name = "TIME", help_heading = PACE, value_parser = units::parse_duration)]
    delay: Option<Duration>,

    /// The least time between two requests to one address, whichever hosts are there [default: a
    /// twentieth of --delay, and none for loopback and --resolve]
    #[arg(long, value_name = "TIME", help_heading = PACE, value_parser = units::parse_duration)]
    address_delay: Option<Duration>,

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

    /// Start with the cookies of this file, in the format that curl and browsers export
    #[arg(long, value_name = "FILE", help_heading = REQUESTS)]
    cookies: Option<PathBuf>,

    /// Stop a host once its pages have this text, as the session has then ended. Remembered
    #[arg(long, value_name = "TEXT", help_heading = REQUESTS)]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    logged_out: Option<String>,

    /// Trust the certificate or the authority in this PEM file, beside those of the system. Repeatable
    #[arg(long, value_name = "FILE", help_heading = REQUESTS)]
    ca_cert: Vec<PathBuf>,

    /// Find a host at this address, and do not ask the DNS. '*' is every host. Repeatable
    #[arg(long, value_name = "HOST=ADDRESS", help_heading = REQUESTS, value_parser = parse_resolve)]
    resolve: Vec<(String, IpAddr)>,

    /// Ask this name server, in place of the system's. Remembered
    #[arg(long, value_name = "ADDRESS", help_heading = REQUESTS, value_parser = parse_dns)]
    dns: Option<SocketAddr>,
}

fn parse_dns(text: &str) -> Result<SocketAddr, String> {
    let address = text.parse().or_else(|_| text.parse().map(|ip| SocketAddr::new(ip, 53)));
    let address = address.ok().filter(|address: &SocketAddr| address.port() > 0);
    address.ok_or_else(|| "expected an address such as 192.0.2.53 or 127.0.0.1:5353".into())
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
        self.urls.iter().map(|url| crawl::seed_url(url).map_err(Failure::Usage)).collect()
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
            no_requisites: self.no_requisites,
            ignore_nofollow: self.ignore_nofollow,
            check_links: self.check_links,
            no_patterns: self.no_patterns,
            logged_out: self.logged_out.clone(),
            revisit: self.revisit,
            max_size: self.max_size,
            no_sitemaps: self.no_sitemaps,
            user_agent: self.user_agent.clone(),
            resolve: self.resolve.clone(),
            dns: self.dns,
            headers: harmless.map(|(text, _)| text.clone()).collect(),
            ..Memory::default()
        }
    }

    /// Half of the budget is for what is in flight, and an eighth for what the allocator keeps of that.
    /// The store gets the rest, and refuses too little.
    fn store_memory(&self) -> u64 {
        (self.store.memory() / 8 * 3).max(self.store.memory().min(1 << 20))
    }

    /// An old store keeps its own settings, and a new one normalises.
    fn open_store(&self) -> Outcome<Store> {
        let options = self.store.options().max_attempts(self.attempts).backoff(self.backoff);
        let options = options.memory(self.store_memory());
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

    fn settings(&self, memory: Memory) -> Crawl {
        let usual = Crawl::new(&self.urls);
        let size = |bytes| usize::try_from(bytes).unwrap_or(usize::MAX);
        Crawl {
            scope: self.scope.iter().map(Reach::to_string).collect(),
            warc: memory.warc,
            warc_size: memory.warc_size.unwrap_or(usual.warc_size),
            output: memory.output,
            requisites: (memory.requisites || memory.no_requisites).then_some(memory.requisites),
            sitemaps: !memory.no_sitemaps,
            ignore_nofollow: memory.ignore_nofollow,
            check_links: memory.check_links,
            patterns: !memory.no_patterns,
            revisit: memory.revisit,
            follow: self.follow,
            max_pages: self.max_pages,
            max_bytes: self.max_bytes,
            max_time: self.max_time,
            max_size: memory.max_size.map_or(usual.max_size, size),
            timeout: self.timeout,
            user_agent: memory.user_agent.unwrap_or(usual.user_agent),
            cookies: self.cookies.clone(),
            logged_out: memory.logged_out,
            ca_certs: self.ca_cert.clone(),
            resolve: memory.resolve,
            dns: memory.dns,
            jobs: self.jobs,
            memory: self.store.memory() / 2,
            address_delay: self.address_delay,
            allow_private: self.allow_private,
            ..usual
        }
    }

    fn rules(&self) -> Vec<Rule> {
        rules::of_globs(&self.block, &self.allow)
            .chain(self.max_depth.map(Rule::MaxDepth))
            .collect()
    }
}

pub fn run(args: Args) -> Outcome {
    // Without quotes, the value of a header would be shown as a URL that is wrong.
    let headers = args.check_headers()?;
    let (urls, seeds) = (args.check_urls()?, args.check_seeds()?);
    // A file or a proxy that cannot be used is refused before a store is made.
    Crawl { jobs: None, ..args.settings(Memory::default()) }.check()?;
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
    let crawl = args.settings(memory.clone());
    crawl.check_store(store)?;
    let mut sinks = crawl.open_sinks(store)?;
    if sinks.is_empty() {
        sinks.push(running::open_lines(store, None)?);
    }
    memory.save(store, location)?;
    if args.forget_settings {
        crawl::forget_cookies(store)?;
    }
    store.change_rules(&args.rules(), &[])?;
    if args.release_traps {
        store.set_pattern("*", PatternChange::Release)?;
    }

    let feeds = running::read_seeds(seeds, args.store.memory())?;
    let parts = Parts { setup: crawl.check()?, secrets, sinks, feeds };
    let terminal = Terminal::new(args.attempts, JOB_NAME);
    let summary = running::outcome_of(crawl.run_with(store, parts, &terminal, &|_| Ok(())))?;
    drop(terminal);
    crawl_summary::print(store, &crawl, &summary, started.elapsed())?;
    signals::check()?;
    running::check_leftovers(store, location, true)
}
