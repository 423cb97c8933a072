//! The idle connections to each server, and which servers have fallen silent.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;

use super::connection::Connection;
use super::request_error::RequestError;
use super::stream::Dialer;
use crate::fleet::address::{Address, Node};

pub(super) struct Pool {
    pub address: Arc<Address>,
    pub dialer: Dialer,
    idle: Mutex<HashMap<Node, Vec<Connection>>>,
    /// By host and port, since the address and the Cluster may know a node by different names.
    silent: Mutex<HashSet<String>>,
}

impl Pool {
    pub fn new(address: Arc<Address>) -> Self {
        let dialer = Dialer::new(Arc::clone(&address));
        Self { address, dialer, idle: Mutex::default(), silent: Mutex::default() }
    }

    pub fn link_to(&self, node: &Node) -> Result<Connection, RequestError> {
        let idle = self.idle.lock().get_mut(node).and_then(Vec::pop);
        if let Some(mut link) = idle {
            if link.is_alive() {
                return Ok(link);
            }
            self.disconnect(node);
        }
        Connection::to_server(&self.dialer, node)
    }

    pub fn keep(&self, link: Connection) {
        let mut silent = self.silent.lock();
        if !silent.is_empty() {
            silent.remove(&link.node.to_string());
        }
        drop(silent);
        self.idle.lock().entry(link.node.clone()).or_default().push(link);
    }

    pub fn disconnect(&self, node: &Node) {
        self.idle.lock().remove(node);
    }

    pub fn note_silence(&self, node: &Node) {
        self.disconnect(node);
        self.silent.lock().insert(node.to_string());
    }

    pub fn is_silent(&self, node: &Node) -> bool {
        self.silent.lock().contains(&node.to_string())
    }
}
