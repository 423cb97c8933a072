//! How a crawl shares out its memory and its open files.

use super::settings::Crawl;
use crate::worker::fit_to_file_limit;

/// What a request takes while it waits, with its share of the idle connections and of the caches.
const BYTES_PER_REQUEST: u64 = 32 << 10;
/// Its connection and its body's file, and its share of the idle connections and of the lookups.
const FILES_PER_REQUEST: u64 = 3;
/// So a host is forgotten long after its request has ended, and new hosts seldom wait on its account.
const SEND_TIMES_PER_REQUEST: u64 = 7;
const LEAST_REQUESTS: u64 = 16;
/// What is remembered of a host takes about a tenth of this.
const BYTES_PER_HOST: u64 = 4 << 10;
const LEAST_HOSTS: u64 = 1000;
const LEAST_CACHE_BYTES: u64 = 2 << 20;

#[derive(Clone, Copy)]
pub struct Budget {
    /// The most that run at once.
    pub requests: u32,
    pub idle_connections: usize,
    /// How many hosts each cache has room for.
    pub hosts: usize,
    /// How many hosts must be asked after one, before the time of its request may be forgotten.
    pub send_times: usize,
    /// For parsed rules.
    pub robots_bytes: usize,
    /// For the bodies that are in memory. A page of more than this is read with no other large one.
    pub body_bytes: usize,
}

impl Budget {
    pub fn of(&Crawl { memory, jobs, .. }: &Crawl) -> Self {
        let size = |bytes: u64| usize::try_from(bytes).unwrap_or(usize::MAX);
        let affordable = (memory / BYTES_PER_REQUEST).clamp(LEAST_REQUESTS, u32::MAX.into()) as u32;
        let wanted = jobs.unwrap_or(affordable).max(1);
        // A few requests at once may still go round many hosts.
        let possible = fit_to_file_limit(wanted.max(affordable), FILES_PER_REQUEST, None);
        Self {
            requests: fit_to_file_limit(
                wanted,
                FILES_PER_REQUEST,
                jobs.and(Some(["request", "requests"])),
            ),
            idle_connections: possible.div_ceil(2) as usize,
            hosts: size((memory / BYTES_PER_HOST).max(LEAST_HOSTS)),
            send_times: size(SEND_TIMES_PER_REQUEST * u64::from(wanted.max(affordable))),
            robots_bytes: size((memory / 16).max(LEAST_CACHE_BYTES)),
            body_bytes: size(memory / 6),
        }
    }
}
