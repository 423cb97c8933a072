//! From a host's name to its addresses.

use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::time::Duration;

use quick_cache::sync::Cache;
use tokio::net::lookup_host;
use tokio::time::{Instant, timeout_at};
use url::Host;

use super::error::{FetchError, is_local};

/// The system does not say how long an answer holds.
const LIFETIME: Duration = Duration::from_secs(60);
const CACHED_NAMES: usize = 10_000;
const MOST_ADDRESSES: usize = 16;

pub struct Names {
    /// What the user says, in place of the system.
    fixed: Vec<(String, IpAddr)>,
    cache: Cache<String, (Instant, Vec<IpAddr>)>,
}

impl Names {
    pub fn new(fixed: Vec<(String, IpAddr)>) -> Self {
        Self { fixed, cache: Cache::new(CACHED_NAMES) }
    }

    /// Whether `*` has an address, so that the system is never asked.
    pub fn are_all_fixed(&self) -> bool {
        self.fixed_for("*").is_some()
    }

    fn fixed_for(&self, name: &str) -> Option<Vec<IpAddr>> {
        let fixed = self.fixed.iter().filter(|(fixed, _)| fixed == name.trim_end_matches('.'));
        let addresses: Vec<_> = fixed.map(|(_, address)| *address).collect();
        (!addresses.is_empty()).then_some(addresses)
    }

    /// Gives at least one address.
    pub async fn resolve(
        &self,
        host: &Host<&str>,
        deadline: Instant,
    ) -> Result<Vec<IpAddr>, FetchError> {
        let address = match *host {
            Host::Ipv4(address) => IpAddr::from(address),
            Host::Ipv6(address) => IpAddr::from(address),
            Host::Domain(name) => match self.fixed_for(name).or_else(|| self.fixed_for("*")) {
                Some(addresses) => return Ok(addresses),
                None => {
                    return self.look_up(name, deadline).await.map_err(|cause| match cause {
                        _ if is_local(&cause) => FetchError::Local(cause),
                        _ => FetchError::NameNotFound { host: name.into(), cause },
                    });
                }
            },
        };
        let instead = self.fixed_for("*").filter(|_| !address.to_canonical().is_loopback());
        Ok(instead.unwrap_or_else(|| vec![address]))
    }

    async fn look_up(&self, name: &str, deadline: Instant) -> io::Result<Vec<IpAddr>> {
        if let Some((time, addresses)) = self.cache.get(name)
            && time.elapsed() < LIFETIME
        {
            return Ok(addresses);
        }
        let found = timeout_at(deadline, lookup_host((name, 0))).await;
        let found = found.map_err(|_| ErrorKind::TimedOut)??;
        let addresses: Vec<_> = found.map(|found| found.ip()).take(MOST_ADDRESSES).collect();
        if addresses.is_empty() {
            return Err(io::Error::other("it has no address"));
        }
        self.cache.insert(name.to_owned(), (Instant::now(), addresses.clone()));
        Ok(addresses)
    }
}
