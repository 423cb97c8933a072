//! From a host's name to its addresses.

use std::io;
use std::net::{IpAddr, ToSocketAddrs};
use std::time::{Duration, Instant};

use quick_cache::sync::Cache;
use url::Host;

/// The system does not say how long an answer holds.
const LIFETIME: Duration = Duration::from_secs(60);
const CACHED_NAMES: usize = 10_000;

pub struct Names {
    /// What the user says, in place of the system.
    fixed: Vec<(String, IpAddr)>,
    cache: Cache<String, (Instant, Vec<IpAddr>)>,
}

impl Names {
    pub fn new(fixed: Vec<(String, IpAddr)>) -> Self {
        Self { fixed, cache: Cache::new(CACHED_NAMES) }
    }

    pub fn resolve(&self, host: Host<&str>) -> io::Result<Vec<IpAddr>> {
        let name = match host {
            Host::Ipv4(address) => return Ok(vec![address.into()]),
            Host::Ipv6(address) => return Ok(vec![address.into()]),
            Host::Domain(name) => name,
        };
        let fixed = self.fixed.iter().filter(|(fixed, _)| fixed == name.trim_end_matches('.'));
        let fixed: Vec<_> = fixed.map(|(_, address)| *address).collect();
        if !fixed.is_empty() {
            return Ok(fixed);
        }
        if let Some((time, addresses)) = self.cache.get(name)
            && time.elapsed() < LIFETIME
        {
            return Ok(addresses);
        }
        let addresses: Vec<_> = (name, 0).to_socket_addrs()?.map(|found| found.ip()).collect();
        self.cache.insert(name.to_owned(), (Instant::now(), addresses.clone()));
        Ok(addresses)
    }
}
