//! Whatever a client says on the socket, its writer goes on, and the store stays sound.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use seenlog::internals::{Background, Clock, Environment, SimDisk, sample_messages, verify_with};
use seenlog::{Options, Push};

use crate::input::Input;

const STORE: &str = "/store";
const LENGTH_BYTES: usize = 8;

/// The first is a client's greeting.
static SAMPLES: LazyLock<Vec<Vec<u8>>> = LazyLock::new(sample_messages);

/// Every wait is over by the time that it is looked at.
#[derive(Debug, Default)]
struct HastyClock(AtomicU64);

impl Clock for HastyClock {
    fn wall_ms(&self) -> u64 {
        1_800_000_000_000 + self.0.load(Ordering::Relaxed)
    }

    fn monotonic(&self) -> Duration {
        Duration::from_millis(self.0.fetch_add(200, Ordering::Relaxed))
    }
}

pub fn check(data: &[u8]) {
    let (disk, clock) = (Arc::new(SimDisk::new()), Arc::new(HastyClock::default()));
    let environment = Environment {
        disk,
        clock,
        store_id: Some(1),
        background: Background::Manual,
        ..<_>::default()
    };
    let options = Options::new().memory(1 << 20).environment(environment);
    let store = options.open(STORE).unwrap();
    store.push_many(&["http://a/x", "http://a/y", "http://b/"].map(Push::new)).unwrap();

    let conversation = conversation(Input(data));
    store.serve_bytes(&conversation);

    if conversation.starts_with(&SAMPLES[0]) {
        assert_eq!(store.stats().unwrap().leased, 0, "a client that has gone holds a lease");
    }
    // A spoilt greeting may ask for a very short time-out. A lease that had passed it when the
    // client went is left to the next call for leases, which fails it like any that is overdue.
    let own = store.lease_many(10).unwrap();
    let leased = store.stats().unwrap().leased;
    assert_eq!(leased, own.len() as u64, "a client that has gone holds a lease");
    drop(own);
    store.insert("after").unwrap();
    store.close().unwrap();
    assert!(verify_with(STORE.as_ref(), options.setup()).unwrap().is_sound());
}

/// Sound messages in any order, some of them spoilt. Most keep a true length, to be parsed at all.
fn conversation(mut input: Input) -> Vec<u8> {
    let (mut bytes, mut sample) = (Vec::new(), 0);
    while !input.is_empty() {
        let (choice, mut message) = (input.byte(), SAMPLES[sample].clone());
        (0..(choice % 8).saturating_sub(4)).for_each(|_| input.mutate(&mut message));
        if let Some((length, body)) = message.split_first_chunk_mut::<LENGTH_BYTES>()
            && choice < 248
        {
            *length = (body.len() as u64).to_le_bytes();
        }
        bytes.extend(message);
        sample = 1 + usize::from(input.byte()) % (SAMPLES.len() - 1);
    }
    bytes
}
