//! The connections that wait for another request.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::{Duration, Instant};

use url::Origin;

use super::connection::Connection;

/// A router may forget an idle connection without a word, and a request on it would then hang.
const LONGEST_IDLE: Duration = Duration::from_secs(30);

/// A connection with its serial.
type Idle = (u64, Connection);

pub struct Pool {
    capacity: usize,
    /// The oldest first.
    by_origin: HashMap<Origin, VecDeque<Idle>>,
    by_serial: BTreeMap<u64, (Instant, Origin)>,
    next_serial: u64,
}

impl Pool {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, by_origin: HashMap::new(), by_serial: BTreeMap::new(), next_serial: 0 }
    }

    /// The newest, which is the likeliest to be open.
    pub fn take(&mut self, origin: &Origin) -> Option<Connection> {
        self.shrink_to(self.capacity);
        let (serial, connection) = self.pop(origin, VecDeque::pop_back)?;
        self.by_serial.remove(&serial);
        Some(connection)
    }

    pub fn put(&mut self, origin: Origin, connection: Connection) {
        self.by_serial.insert(self.next_serial, (Instant::now(), origin.clone()));
        self.by_origin.entry(origin).or_default().push_back((self.next_serial, connection));
        self.next_serial += 1;
        self.shrink_to(self.capacity);
    }

    /// Closes the oldest beyond `count`, and any that have waited too long.
    pub fn shrink_to(&mut self, count: usize) {
        while let Some((_, (since, _))) = self.by_serial.first_key_value()
            && (self.by_serial.len() > count || since.elapsed() > LONGEST_IDLE)
            && let Some((_, (_, origin))) = self.by_serial.pop_first()
        {
            self.pop(&origin, VecDeque::pop_front);
        }
    }

    fn pop(
        &mut self,
        origin: &Origin,
        end: fn(&mut VecDeque<Idle>) -> Option<Idle>,
    ) -> Option<Idle> {
        let idle = self.by_origin.get_mut(origin)?;
        let popped = end(idle);
        if idle.is_empty() {
            self.by_origin.remove(origin);
        }
        popped
    }
}
