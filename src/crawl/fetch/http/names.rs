//! From a host's name to its addresses.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};

use hickory_resolver::config::{LookupIpStrategy, NameServerConfig, ResolverConfig};
use hickory_resolver::lookup_ip::LookupIp;
use hickory_resolver::net::{DnsError, NetError};
use hickory_resolver::proto::op::{Query, ResponseCode};
use hickory_resolver::proto::rr::{Name, RecordType};
use hickory_resolver::{Hosts, TokioResolver, system_conf};
use quick_cache::sync::Cache;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use url::Host;

use super::client::Settings;
use super::error::{FetchError, SetupError, is_local};
use super::load::{Load, Step};

/// Every answer holds this long, whatever it says.
const SHORTEST_LIFETIME: Duration = Duration::from_secs(1);
/// A host that is down is waited for only a few times as long.
const LONGEST_ABSENCE: Duration = Duration::from_secs(5 * 60);
/// For a name that is absent or has no answer, if nothing says how long that holds.
const FAILURE_LIFETIME: Duration = Duration::from_secs(10);
/// Short enough for one family's addresses to be of use when the other's query is never answered.
const QUERY_PATIENCE: Duration = Duration::from_secs(3);
/// A small resolver refuses what it has no room for.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(1);
/// No more could be dialled in time.
const ADDRESSES_OF_A_FAMILY: usize = 3;
/// A lookup takes up to six sockets, so there are fewer of them than of requests.
const REQUESTS_PER_LOOKUP: usize = 8;
const LEAST_LOOKUPS: usize = 4;

/// At least one address, or else why there is none.
type Answer = Result<Vec<IpAddr>, String>;

pub struct Names {
    /// What the user says, in place of the DNS.
    fixed: Vec<(String, IpAddr)>,
    hosts_file: Hosts,
    resolver: TokioResolver,
    /// Whether the system has domains to try behind a name.
    has_search_list: bool,
    lookups: Semaphore,
    /// Each answer with the end of its lifetime.
    cache: Cache<String, (Instant, Answer)>,
}

impl Names {
    pub fn new(settings: &Settings) -> Result<Self, SetupError> {
        let system = settings.dns.is_none().then(system_conf::read_system_conf);
        // A system that names no server means one on this machine.
        let (config, mut options) = system.and_then(Result::ok).unwrap_or_else(|| {
            let address = settings.dns.unwrap_or(SocketAddr::new(Ipv4Addr::LOCALHOST.into(), 53));
            let mut server = NameServerConfig::udp_and_tcp(address.ip());
            server.connections.iter_mut().for_each(|it| it.port = address.port());
            (ResolverConfig::from_name_servers(vec![server]), Default::default())
        });
        (options.ip_strategy, options.timeout) = (LookupIpStrategy::Ipv4AndIpv6, QUERY_PATIENCE);
        // Its own cache keeps no time-outs, and can only be asked by a task.
        (options.cache_size, options.num_concurrent_reqs) = (0, 1);
        let has_search_list = config.domain().is_some() || !config.search().is_empty();
        let builder = TokioResolver::builder_with_config(config, Default::default());
        let failed = |error| SetupError(format!("cannot use the DNS: {error}: name it with --dns"));
        Ok(Self {
            fixed: settings.resolve.clone(),
            hosts_file: Hosts::from_system().unwrap_or_default(),
            has_search_list,
            resolver: builder.with_options(options).build().map_err(failed)?,
            lookups: Semaphore::new((settings.requests / REQUESTS_PER_LOOKUP).max(LEAST_LOOKUPS)),
            cache: Cache::new(settings.cached_names),
        })
    }

    /// Whether `*` has an address, so that the DNS is never asked.
    pub fn are_all_fixed(&self) -> bool {
        self.fixed_for("*").is_some()
    }

    /// Whether the user has named this address.
    pub fn is_fixed(&self, address: IpAddr) -> bool {
        self.fixed.iter().any(|&(_, fixed)| fixed == address)
    }

    fn fixed_for(&self, name: &str) -> Option<Vec<IpAddr>> {
        let fixed = self.fixed.iter().filter(|(fixed, _)| fixed == name.trim_end_matches('.'));
        let addresses: Vec<_> = fixed.map(|(_, address)| *address).collect();
        (!addresses.is_empty()).then_some(addresses)
    }

    /// What [`Self::resolve`] gives, if that needs no waiting.
    pub fn known(&self, host: &Host<&str>) -> Option<Result<Vec<IpAddr>, FetchError>> {
        let address = match *host {
            Host::Ipv4(address) => IpAddr::from(address),
            Host::Ipv6(address) => IpAddr::from(address),
            Host::Domain(name) => {
                let cached = || self.cache.get(name).filter(|(end, _)| Instant::now() < *end);
                let fixed = self.fixed_for(name).or_else(|| self.fixed_for("*"));
                let answer = fixed.map(Ok).or_else(|| Some(cached()?.1));
                return Some(outcome_of(name, answer.or_else(|| self.listed(name).map(Ok))?));
            }
        };
        let instead = self.fixed_for("*").filter(|_| !address.to_canonical().is_loopback());
        Some(Ok(instead.unwrap_or_else(|| vec![address])))
    }

    /// Gives at least one address. The wait for a turn at the resolver costs no patience.
    pub async fn resolve(
        &self,
        host: &Host<&str>,
        patience: Duration,
        load: &Load,
    ) -> Result<Vec<IpAddr>, FetchError> {
        if let Some(known) = self.known(host) {
            return known;
        }
        let _turn = self.lookups.acquire().await;
        if let Some(known) = self.known(host) {
            return known;
        }
        let (name, began) = (host.to_string(), Instant::now());
        // Boxed, since a lookup's state would make every request's future large.
        let (lifetime, answer) = match timeout(patience, Box::pin(self.look_up(&name))).await {
            Ok(Err(NetError::Io(error))) if is_local(&error) => {
                return Err(FetchError::Local(std::io::Error::new(error.kind(), error)));
            }
            Ok(reply) => {
                load.note_step(Step::Name, began.elapsed());
                read(reply)
            }
            Err(_) if load.excuses(began) => return Err(FetchError::Overload),
            Err(_) => (FAILURE_LIFETIME, Err("the DNS gave no answer in time".into())),
        };
        let end = Instant::now() + lifetime.max(SHORTEST_LIFETIME);
        self.cache.insert(name.clone(), (end, answer.clone()));
        outcome_of(&name, answer)
    }

    /// Left to itself, the resolver would ask the DNS for the family that the hosts file lacks.
    fn listed(&self, name: &str) -> Option<Vec<IpAddr>> {
        let name = Name::from_str_relaxed(name).ok()?;
        let listed = |kind| self.hosts_file.lookup_static_host(&Query::query(name.clone(), kind));
        let found = [RecordType::A, RecordType::AAAA].into_iter().filter_map(listed);
        let addresses: Vec<_> = found.flat_map(LookupIp::from).collect();
        (!addresses.is_empty()).then_some(addresses)
    }

    /// Left to itself, the resolver would go on to its search list after any failure, and tell only
    /// of the last.
    async fn look_up(&self, name: &str) -> Result<LookupIp, NetError> {
        if !name.contains('.') || !self.has_search_list {
            return self.ask(name).await;
        }
        match self.ask(&format!("{}.", name.trim_end_matches('.'))).await {
            Err(NetError::Dns(DnsError::NoRecordsFound(_))) => self.ask(name).await,
            reply => reply,
        }
    }

    /// Asks until the resolver has something to say of the name.
    async fn ask(&self, name: &str) -> Result<LookupIp, NetError> {
        loop {
            match self.resolver.lookup_ip(name).await {
                Err(NetError::Timeout | NetError::Busy)
                | Err(NetError::Dns(DnsError::ResponseCode(ResponseCode::Refused))) => {
                    sleep(PAUSE_AFTER_REFUSAL).await;
                }
                reply => return reply,
            }
        }
    }
}

/// The answer in a reply, and how long it holds.
fn read(reply: Result<LookupIp, NetError>) -> (Duration, Answer) {
    let absent = || Err("the DNS has no address for it".into());
    match reply {
        Ok(found) => {
            let of_family = |is_v4| {
                found.iter().filter(move |it| it.is_ipv4() == is_v4).take(ADDRESSES_OF_A_FAMILY)
            };
            let addresses: Vec<_> = [true, false].into_iter().flat_map(of_family).collect();
            let lifetime = found.valid_until().saturating_duration_since(Instant::now());
            (lifetime, if addresses.is_empty() { absent() } else { Ok(addresses) })
        }
        Err(NetError::Dns(DnsError::NoRecordsFound(none))) => {
            let lifetime = none.negative_ttl.map(|seconds| Duration::from_secs(seconds.into()));
            (lifetime.unwrap_or(FAILURE_LIFETIME).min(LONGEST_ABSENCE), absent())
        }
        // A resolver fails now and then, and a new host is given only a few seconds.
        Err(error) => (SHORTEST_LIFETIME, Err(error.to_string())),
    }
}

fn outcome_of(name: &str, answer: Answer) -> Result<Vec<IpAddr>, FetchError> {
    answer.map_err(|cause| FetchError::NameNotFound { host: name.into(), cause })
}
