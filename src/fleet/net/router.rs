//! Finds out who owns a slot: from the Cluster, from a Sentinel, or from the address alone.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;

use super::connection::{Connection, GREETING_TIMEOUT};
use super::failover;
use super::health::Health;
use super::pool::Pool;
use super::request_error::{RequestError, WHEN_GARBLED};
use super::routes::Routes;
use super::sentinels::Sentinels;
use crate::fleet::address::{Address, Node};

/// So that a handle which was idle through a failover sends nothing to the old primary.
const SENTINELS_TRUSTED_FOR: Duration = Duration::from_secs(1);

pub(super) struct Router {
    pub pool: Pool,
    health: Health,
    sentinels: Option<Sentinels>,
    is_writer: bool,
    routes: RwLock<Routes>,
}

impl Router {
    pub fn new(address: Arc<Address>, is_writer: bool) -> Self {
        let health = Health::new(is_writer, address.query.is_volatile);
        let sentinels = address.service.as_ref().map(|name| Sentinels::new(name, &address.nodes));
        Self { pool: Pool::new(address), health, sentinels, is_writer, routes: RwLock::default() }
    }

    /// A link to a server that is fit to take this handle's requests.
    pub fn link_to(&self, node: &Node, timeout: Duration) -> Result<Connection, RequestError> {
        let mut link = self.pool.link_to(node)?;
        link.set_timeout(timeout);
        self.health.check(&mut link)?;
        Ok(link)
    }

    /// Under Sentinel, moves on to the primary that they name by now.
    pub fn follow_sentinels(&self) {
        let Some(sentinels) = &self.sentinels else { return };
        let Some(mut view) = sentinels.last_view() else { return };
        if view.asked_at.elapsed() >= SENTINELS_TRUSTED_FOR {
            view = sentinels.look(&self.pool).unwrap_or(view);
        }
        *self.routes.write() = Routes::single(view.primary);
    }

    /// Whether a reply needs [`Self::confirm`]. A Cluster itself stops a primary that it replaces.
    pub fn confirms(&self) -> bool {
        self.is_writer && self.sentinels.is_some()
    }

    /// Waits until the replies that came down `link` can be relied on.
    pub fn confirm(&self, link: &mut Connection, is_hasty: bool) -> Result<(), RequestError> {
        let Some(sentinels) = self.sentinels.as_ref().filter(|_| self.confirms()) else {
            return Ok(());
        };
        failover::confirm(sentinels, &self.pool, link, is_hasty)
    }

    pub fn primaries(&self) -> Vec<(Node, u16)> {
        self.routes.read().primaries()
    }

    /// A redirect gives only an address. The slot map may have the node's host name too.
    pub fn with_known_name(&self, node: Node) -> Node {
        let mut known = self.primaries().into_iter().map(|(known, _)| known);
        known.find(|known| (&known.host, known.port) == (&node.host, node.port)).unwrap_or(node)
    }

    pub fn owner_of(&self, slot: u16) -> Result<Node, RequestError> {
        if let Some(owner) = self.routes.read().owner(slot) {
            return Ok(owner.clone());
        }
        self.learn_routes()?;
        let owner = self.routes.read().owner(slot).cloned();
        owner.ok_or_else(|| {
            RequestError::Passing(format!("no node of the Cluster serves slot {slot}"))
        })
    }

    pub fn learn_routes(&self) -> Result<(), RequestError> {
        let routes = match &self.sentinels {
            Some(sentinels) => Routes::single(sentinels.insist(&self.pool)?.primary),
            None if self.pool.address.cluster => self.ask_cluster()?,
            None => Routes::single(self.pool.address.nodes[0].clone()),
        };
        *self.routes.write() = routes;
        Ok(())
    }

    /// Goes by the first node that answers. The silent are asked last, as each may cost a time-out.
    fn ask_cluster(&self) -> Result<Routes, RequestError> {
        let mut nodes: Vec<_> = self.primaries().into_iter().map(|(node, _)| node).collect();
        let mut seeds = self.pool.address.nodes.clone();
        seeds.retain(|seed| !nodes.contains(seed));
        nodes.extend(seeds);
        nodes.sort_by_cached_key(|node| self.pool.is_silent(node));

        let mut troubles = Vec::new();
        for node in nodes {
            match self.ask_node(&node) {
                Ok(routes) => return Ok(routes),
                Err(trouble) => troubles.push(trouble),
            }
            self.pool.note_silence(&node);
        }
        Err(RequestError::gravest(troubles).expect("an address names at least one node"))
    }

    fn ask_node(&self, node: &Node) -> Result<Routes, RequestError> {
        let mut link = self.pool.link_to(node)?;
        link.set_timeout(GREETING_TIMEOUT);
        let reply = link.ask(redis::cmd("CLUSTER").arg("SLOTS"))?;
        self.pool.keep(link);
        let unreadable = || {
            RequestError::Lasting(format!(
                "{node} sent a slot map that makes no sense; {WHEN_GARBLED}"
            ))
        };
        Routes::parse(&reply, node).ok_or_else(unreadable)
    }
}
