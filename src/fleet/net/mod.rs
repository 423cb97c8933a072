//! Gets requests to the servers that own their slots, and retries them for a bounded time.
//!
//! The `redis` crate's Cluster client resends a request without saying so, and a resent `SADD`
//! answers "seen". So this module routes over plain connections, and marks every reply to a request
//! that may have run twice.

mod attempt;
mod connection;
mod failover;
mod health;
mod pool;
mod request;
mod request_error;
mod router;
mod routes;
mod sentinels;
mod stream;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use redis::{FromRedisValue, Value};

use self::attempt::Progress;
pub(super) use self::request::{Reply, Request};
pub(super) use self::request_error::LOST_ITS_DATA;
use self::request_error::{IS_A_CLUSTER, RequestError, WHEN_AWAY, WHEN_DAMAGED, WHEN_FULL};
use self::router::Router;
pub(super) use self::routes::{SLOTS, slot_of};
use super::address::{Address, Node};
use crate::{Error, Result};

/// At open, a silent server is more likely a wrong address than a restart.
const RETRY_AT_OPEN: Duration = Duration::from_secs(5);
/// Long enough for a Cluster with default settings to fail over.
const RETRY_ONCE_OPEN: Duration = Duration::from_secs(30);
/// A Sentinel with default settings takes 30 s to so much as call a primary down.
const RETRY_UNDER_SENTINEL: Duration = Duration::from_secs(60);
const RETRY_WHEN_FULL: Duration = Duration::from_secs(2);
/// A move is no outage, and takes as long as the slot is large. One this long was abandoned.
const LONGEST_MOVE: Duration = Duration::from_secs(3600);
const WARN_OF_A_MOVE: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// What an exchange waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Patience {
    /// Every reply.
    Full,
    /// All but the replies of slots that are being moved.
    SkipMoves,
    /// The replies that come promptly at the first try.
    OneTry,
}

/// The server of a fleet, or the primaries of its Cluster.
pub(super) struct Servers {
    pub address: Arc<Address>,
    router: Router,
    retry_for: Duration,
    /// When a request last ran out of retries. Those that follow closely get one try, or a worker
    /// would wait out the same outage once for each lease that it holds.
    gave_up: Mutex<Option<Instant>>,
    /// When each slot last left a request unanswered.
    last_missed: Mutex<HashMap<u16, Instant>>,
    opened_by: u32,
}

impl Servers {
    /// Connects to nothing yet.
    pub fn new(address: Address, is_writer: bool) -> Self {
        let address = Arc::new(address);
        Self {
            retry_for: address.query.retry_for.unwrap_or(RETRY_AT_OPEN),
            router: Router::new(Arc::clone(&address), is_writer),
            address,
            gave_up: Mutex::default(),
            last_missed: Mutex::default(),
            opened_by: std::process::id(),
        }
    }

    /// Reaches every primary, so that a wrong address or an unfit server is found before any change.
    pub fn greet(&self) -> Result<()> {
        let ping = |slot| Request::new(slot, &redis::cmd("PING"));
        self.ask::<()>(ping(0))?;
        if !self.address.cluster && self.is_cluster_node() {
            return Err(self.error(IS_A_CLUSTER));
        }
        self.ask_all::<()>(self.primaries().into_iter().map(|(_, slot)| ping(slot))).map(drop)
    }

    /// Every user may send `HELLO`, unlike `INFO`.
    fn is_cluster_node(&self) -> bool {
        let hello = self.ask::<HashMap<String, Value>>(Request::new(0, redis::cmd("HELLO").arg(2)));
        hello.is_ok_and(|hello| hello.get("mode") == Some(&Value::BulkString("cluster".into())))
    }

    /// The address has proved right, so from now on an outage is worth waiting out.
    pub fn mark_open(&mut self) {
        let has_sentinels = self.address.service.is_some();
        let usual = if has_sentinels { RETRY_UNDER_SENTINEL } else { RETRY_ONCE_OPEN };
        self.retry_for = self.address.query.retry_for.unwrap_or(usual);
    }

    /// Each primary known so far, with one of its slots.
    pub fn primaries(&self) -> Vec<(Node, u16)> {
        self.router.primaries()
    }

    /// Whether a slot was out of reach at some time in the last `span`.
    pub fn was_away(&self, slot: u16, span: Duration) -> bool {
        self.last_missed.lock().get(&slot).is_some_and(|when| when.elapsed() < span)
    }

    /// The address, for the errors that name a store by its path.
    pub fn location(&self) -> PathBuf {
        self.address.to_string().into()
    }

    pub fn error(&self, cause: impl Into<String>) -> Error {
        Error::Fleet { address: self.address.to_string(), cause: cause.into(), answers: Vec::new() }
    }

    /// For data on the server that seenlog cannot have written.
    pub fn damaged(&self, cause: &str) -> Error {
        self.error(format!("{cause}; {WHEN_DAMAGED}"))
    }

    /// A forked child shares the parent's sockets, and would read its replies.
    pub fn refuse_if_forked(&self) -> Result<()> {
        if std::process::id() == self.opened_by {
            return Ok(());
        }
        Err(Error::Forked { path: self.location() })
    }

    pub fn ask<T: FromRedisValue>(&self, request: Request) -> Result<T> {
        Ok(self.exchange(&[request])?.remove(0).value)
    }

    /// `None` if the reply was not waited for.
    pub fn ask_with<T: FromRedisValue>(&self, wait: Patience, one: Request) -> Result<Option<T>> {
        Ok(self.exchange_with(wait, &[one])?.remove(0).map(|reply| reply.value))
    }

    pub fn ask_all<T: FromRedisValue>(&self, all: impl Iterator<Item = Request>) -> Result<Vec<T>> {
        Ok(self.exchange(&all.collect::<Vec<_>>())?.into_iter().map(|it| it.value).collect())
    }

    /// Gets a reply to every request. They run in no set order, on all servers at once.
    pub fn exchange<T: FromRedisValue>(&self, requests: &[Request]) -> Result<Vec<Reply<T>>> {
        Ok(self.exchange_with(Patience::Full, requests)?.into_iter().flatten().collect())
    }

    /// As [`Self::exchange`], with `None` for each reply that was not waited for.
    pub fn exchange_with<T: FromRedisValue>(
        &self,
        patience: Patience,
        requests: &[Request],
    ) -> Result<Vec<Option<Reply<T>>>> {
        self.refuse_if_forked()?;
        let mut progress: Vec<_> = requests.iter().map(|_| Progress::default()).collect();
        self.retrying(patience, || {
            let is_hasty = patience == Patience::OneTry;
            attempt::try_unanswered(&self.router, requests, &mut progress, is_hasty).inspect_err(
                |_| {
                    let missed = requests.iter().zip(&progress).filter(|(_, p)| p.value.is_none());
                    let now = Instant::now();
                    self.last_missed.lock().extend(missed.map(|(request, _)| (request.slot, now)));
                },
            )
        })?;
        let wrong_form =
            |_| self.damaged("a reply has the wrong form: keys were changed or evicted");
        let reply = |Progress { value, resent }| {
            let value = value.map(T::from_redis_value).transpose().map_err(wrong_form)?;
            Ok(value.map(|value| Reply { value, resent }))
        };
        progress.into_iter().map(reply).collect()
    }

    fn retrying(
        &self,
        patience: Patience,
        mut attempt: impl FnMut() -> Result<(), RequestError>,
    ) -> Result<()> {
        let (started, mut has_warned) = (Instant::now(), false);
        // The wait for a reply that never came is not part of the retries.
        let mut failing_since: Option<Instant> = None;
        let mut pause = Duration::from_millis(5);
        loop {
            // Only a try that starts after the time is up is the last: one that started before may
            // have spent the time on a hung server, and learnt of its successor since.
            let failing_for = failing_since.map(|since| since.elapsed());
            let (cause, limit) = match attempt() {
                Ok(()) => return Ok(()),
                Err(RequestError::Lasting(cause)) => return Err(self.error(cause)),
                Err(_) if patience == Patience::OneTry => return Ok(()),
                Err(RequestError::Moving(_)) if patience == Patience::SkipMoves => return Ok(()),
                Err(RequestError::Moving(cause)) => {
                    let cause = format!(
                        "{cause}; if the move was abandoned, run `redis-cli --cluster fix`"
                    );
                    if started.elapsed() >= LONGEST_MOVE {
                        return Err(self.error(cause));
                    }
                    if started.elapsed() >= WARN_OF_A_MOVE
                        && !std::mem::replace(&mut has_warned, true)
                    {
                        log::warn!("{}: waiting while {cause}", self.address);
                    }
                    failing_since = None;
                    (cause, None)
                }
                Err(RequestError::Passing(cause)) => (cause, Some((self.retry_for, WHEN_AWAY))),
                Err(RequestError::Full(cause)) => {
                    (cause, Some((self.retry_for.min(RETRY_WHEN_FULL), WHEN_FULL)))
                }
            };
            if let Some((limit, advice)) = limit {
                let has_just_given_up = self.gave_up.lock().is_some_and(|at| at.elapsed() < limit);
                if failing_for.is_none() && has_just_given_up {
                    return Err(self.error(format!("{cause}; {advice}")));
                }
                let seconds =
                    failing_since.get_or_insert_with(Instant::now).elapsed().as_secs_f64();
                if failing_for.unwrap_or_default() >= limit {
                    *self.gave_up.lock() = Some(Instant::now());
                    return Err(self.error(format!(
                        "{cause}; gave up after {seconds:.0} s of retries; {advice}"
                    )));
                }
            }
            log::debug!("{}: {cause}; retrying", self.address);
            std::thread::sleep(pause);
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }
}
