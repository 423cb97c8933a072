//! What the Sentinels know of the servers.
//!
//! Only the Sentinel that leads a failover knows of it before it is over. So all are asked, those
//! that the address leaves out too.

use std::collections::HashMap;
use std::time::Instant;

use parking_lot::Mutex;
use redis::Value;

use super::connection::Connection;
use super::pool::Pool;
use super::request_error::{RequestError, WHEN_GARBLED};
use crate::fleet::address::Node;

/// A Sentinel that failed is left alone for this many times as long as it took to fail. So one that
/// hangs costs little time, and one that was restarted is missed for little.
const PAUSE_FACTOR: u32 = 20;
/// A Sentinel promotes no replica that has been silent for longer.
const LONGEST_SILENCE_MS: u64 = 5000;

type Fields = HashMap<String, String>;

/// The servers, as the best informed Sentinel sees them.
#[derive(Clone)]
pub(super) struct View {
    pub primary: Node,
    /// A replica is being promoted, and `primary` is about to lose its place.
    pub is_switching: bool,
    /// The replicas that are not known to be down.
    pub replicas: usize,
    /// Those of them that get the primary's changes at present.
    pub followers: usize,
    /// All of it is as new as this, or newer.
    pub asked_at: Instant,
}

pub(super) struct Sentinels {
    service: String,
    contacts: Mutex<Vec<Contact>>,
    view: Mutex<Option<View>>,
}

impl Sentinels {
    pub fn new(service: &str, nodes: &[Node]) -> Self {
        let contacts = Mutex::new(nodes.iter().cloned().map(Contact::new).collect());
        Self { service: service.to_owned(), contacts, view: Mutex::default() }
    }

    pub fn last_view(&self) -> Option<View> {
        self.view.lock().clone()
    }

    /// A view no older than this call. Threads that call at once share the work.
    pub fn look(&self, pool: &Pool) -> Result<View, RequestError> {
        let called_at = Instant::now();
        let mut contacts = self.contacts.lock();
        if let Some(view) = self.last_view().filter(|view| view.asked_at > called_at) {
            return Ok(view);
        }
        let (asked_at, mut best, mut peers) = (Instant::now(), None::<Report>, Vec::new());
        let mut troubles = Vec::new();
        for index in 0.. {
            let Some(contact) = contacts.get_mut(index) else { break };
            let mut report = match contact.ask(pool, &self.service) {
                Ok(report) => report,
                Err(trouble) => {
                    troubles.push(trouble);
                    continue;
                }
            };
            for peer in std::mem::take(&mut report.peers) {
                if contacts.iter().all(|contact| contact.node != peer) {
                    contacts.push(Contact::new(peer.clone()));
                }
                peers.push(peer);
            }
            if best.as_ref().is_none_or(|best| report.rank > best.rank) {
                best = Some(report);
            }
        }
        let gravest = || RequestError::gravest(troubles).expect("an address names a Sentinel");
        let best = best.ok_or_else(gravest)?;
        contacts.retain(|Contact { node, link, .. }| {
            link.is_some() || pool.address.nodes.contains(node) || peers.contains(node)
        });
        Ok(self.view.lock().insert(View { asked_at, ..best.view }).clone())
    }

    /// As [`Self::look`], for a caller that cannot go on without an answer.
    pub fn insist(&self, pool: &Pool) -> Result<View, RequestError> {
        self.look(pool).inspect_err(|_| {
            self.contacts.lock().iter_mut().for_each(|contact| contact.failure = None);
        })
    }
}

/// One Sentinel.
struct Contact {
    node: Node,
    link: Option<Connection>,
    /// How it last failed, and until when it is left alone.
    failure: Option<(RequestError, Instant)>,
}

impl Contact {
    fn new(node: Node) -> Self {
        Self { node, link: None, failure: None }
    }

    fn ask(&mut self, pool: &Pool, service: &str) -> Result<Report, RequestError> {
        let started = Instant::now();
        if let Some((trouble, _)) = self.failure.as_ref().filter(|(_, until)| started < *until) {
            return Err(trouble.clone());
        }
        let idle = self.link.take().and_then(|mut link| link.is_alive().then_some(link));
        let link = idle.map_or_else(|| Connection::to_sentinel(&pool.dialer, &self.node), Ok);
        let report = link.and_then(|mut link| {
            let report = Report::read(&mut link, service)?;
            self.link = Some(link);
            Ok(report)
        });
        let until = Instant::now() + started.elapsed() * PAUSE_FACTOR;
        self.failure = report.as_ref().err().map(|trouble| (trouble.clone(), until));
        report
    }
}

/// What one Sentinel says.
struct Report {
    /// The number of the last failover that it knows of, and whether it is leading one.
    rank: (u64, bool),
    view: View,
    peers: Vec<Node>,
}

impl Report {
    fn read(link: &mut Connection, service: &str) -> Result<Self, RequestError> {
        // The primary's address comes after the failover's number, so it is never the older.
        let questions = ["MASTER", "GET-MASTER-ADDR-BY-NAME", "REPLICAS", "SENTINELS"];
        let ask = |question| redis::cmd("SENTINEL").arg(question).arg(service).get_packed_command();
        link.send(&questions.map(ask).concat())?;
        let replies: Vec<_> = questions.iter().map(|_| link.receive()).collect::<Result<_, _>>()?;
        let node = &link.node;
        if replies[1] == Value::Nil {
            return Err(RequestError::Lasting(format!(
                "the Sentinel {node} watches no service named {service:?}: name one that \
                 `SENTINEL MASTERS` lists"
            )));
        }
        for reply in &replies {
            match reply {
                Value::ServerError(error) if error.code() == "NOPERM" => {
                    let rights = questions.map(|name| format!("+sentinel|{}", name.to_lowercase()));
                    return Err(RequestError::Lasting(format!(
                        "the Sentinel {node} refused a request: give this user the rights `{}`",
                        rights.join(" ")
                    )));
                }
                Value::ServerError(error) => return Err(RequestError::of_refusal(node, error)),
                _ => {}
            }
        }
        Self::parse(replies).ok_or_else(|| {
            RequestError::Lasting(format!(
                "{node} named a primary that makes no sense; {WHEN_GARBLED}"
            ))
        })
    }

    fn parse(replies: Vec<Value>) -> Option<Self> {
        let (watched, (host, port), mut replicas, mut peers): (Fields, _, Vec<_>, Vec<_>) =
            redis::from_redis_value(Value::Array(replies)).ok()?;
        let primary = Node { host, port, announced_name: None };
        let is_leading = has_flag(&watched, "failover_in_progress");
        // Until it has reconfigured the other replicas, a leader lists the servers as they were.
        let has_promoted = node_of(&watched)? != primary;
        replicas.retain(|replica| !has_flag(replica, "s_down"));
        let followers = replicas.iter().filter(|replica| follows(replica, &primary)).count();
        peers.retain(|peer| !has_flag(peer, "s_down"));
        Some(Self {
            rank: (number(&watched, "config-epoch")?, is_leading),
            view: View {
                primary,
                is_switching: is_leading && !has_promoted,
                replicas: replicas.len(),
                followers: if has_promoted { 0 } else { followers },
                asked_at: Instant::now(),
            },
            peers: peers.iter().filter_map(node_of).collect(),
        })
    }
}

fn follows(replica: &Fields, primary: &Node) -> bool {
    let says = |name: &str, value: &str| replica.get(name).is_some_and(|found| found == value);
    says("role-reported", "slave")
        && says("master-link-status", "ok")
        && number(replica, "master-port") == Some(primary.port.into())
        && number(replica, "last-ok-ping-reply").is_some_and(|ms| ms <= LONGEST_SILENCE_MS)
        && !has_flag(replica, "disconnected")
}

fn has_flag(server: &Fields, flag: &str) -> bool {
    server.get("flags").is_some_and(|flags| flags.split(',').any(|found| found == flag))
}

fn number(server: &Fields, name: &str) -> Option<u64> {
    server.get(name)?.parse().ok()
}

fn node_of(server: &Fields) -> Option<Node> {
    let (host, port) = (server.get("ip")?.clone(), server.get("port")?.parse().ok()?);
    Some(Node { host, port, announced_name: None })
}
