//! What goes to a server, and what comes back.

use redis::{Cmd, Value};

use super::link::Link;
use super::trouble::Trouble;

/// Commands that are ready for the wire, and whose keys share a slot.
pub(in crate::fleet) struct Request {
    pub(super) slot: u16,
    pub(super) packed: Vec<u8>,
    /// How many commands it has, if it is a pipeline.
    pipelined: Option<usize>,
}

impl Request {
    pub fn new(slot: u16, command: &Cmd) -> Self {
        Self { slot, packed: command.get_packed_command(), pipelined: None }
    }

    /// A request that is answered by the list of its commands' replies. If one is refused, all are
    /// sent again.
    pub fn pipeline(slot: u16) -> Self {
        Self { slot, packed: Vec::new(), pipelined: Some(0) }
    }

    /// Adds a command to a pipeline.
    pub fn add(&mut self, command: &Cmd) {
        command.write_packed_command(&mut self.packed);
        self.pipelined = self.pipelined.map(|commands| commands + 1);
    }

    pub(super) fn read_reply(&self, link: &mut Link) -> Result<Value, Trouble> {
        let Some(commands) = self.pipelined else { return link.receive() };
        let replies = (0..commands).map(|_| link.receive()).collect::<Result<Vec<_>, _>>()?;
        let refusal = replies.iter().find(|reply| matches!(reply, Value::ServerError(_))).cloned();
        Ok(refusal.unwrap_or(Value::Array(replies)))
    }
}

pub(in crate::fleet) struct Reply<T> {
    pub value: T,
    /// An earlier reply was lost, so the request may have run before.
    pub resent: bool,
}
