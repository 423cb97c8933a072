//! A connection that is played from bytes, and sound messages for a fuzzer to spoil.

use std::io::{self, Read, Write};
use std::sync::Arc;
use std::time::Duration;

use super::hub::Hub;
use super::messages::{Call, Preamble, Purpose};
use super::server::Reception;
use super::wire::{Channel, encode};
use crate::folder::frontier::HeldLease;
use crate::model::key::Digest;
use crate::model::{
    Digests, Done, Ending, Filter, HostChange, LeaseId, Leasing, Marking, Push, Revisit, Rule,
    Setback, Sweep, WriteBatch,
};

/// Serves a connection on which a client says `input`, and returns the replies.
pub fn serve_bytes(hub: Arc<Hub>, input: &[u8]) -> Vec<u8> {
    let mut replies = Vec::new();
    let _ = Reception::new(hub).serve(Channel::new(Script(input, &mut replies)), |_, _| Ok(()));
    replies
}

struct Script<'a>(&'a [u8], &'a mut Vec<u8>);

impl Read for Script<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Write for Script<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.1.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A client's greeting, and then one request of each kind. Each starts with its length.
pub fn sample_messages() -> Vec<Vec<u8>> {
    let (second, url) = (Duration::from_secs(1), "http://a/1");
    let digests = || vec![Digest::of(url), Digest::of("b")];
    let completion = |needs_leases| {
        let later = Push::new("http://a/2").group("g").key("k").after(second);
        let mut batch = WriteBatch::of_pushes(&[Push::new(url), later]);
        let (revisit, payload) = (Some(Revisit::after(second)), Some(b"p".to_vec().into()));
        let pages = [
            Done { revisit, payload, result: batch.add_result(b"r"), ..Done::default() },
            Done { fingerprint: Some(crate::Fingerprint::of_text(url, "a b")), ..Done::default() },
        ];
        (batch.endings, batch.needs_leases) = (pages.map(Ending::Done).into(), needs_leases);
        batch.set_value(("v", Some(b"1")));
        batch
    };
    let batches = [
        completion(false),
        WriteBatch::of_setback(Setback::Fail("no")),
        WriteBatch::of_setback(Setback::Unreachable("no")),
        WriteBatch::of_setback(Setback::Throttle(second)),
        WriteBatch::of_marks(Marking::Seen, digests()),
        WriteBatch::of_marks(Marking::SeenForGood, digests()),
        WriteBatch::of_marks(Marking::Forgotten, digests()),
        WriteBatch::of_sweep(Sweep::Retry, Filter::Ids((0..2).collect())),
        WriteBatch::of_sweep(Sweep::Drop, Filter::Glob(b"*1".to_vec().into())),
        WriteBatch::of_host(b"a", HostChange::new().delay(second).quota(1).pause_for(second)),
        WriteBatch::of_rules(&[Rule::Block("*2".into())], &[Rule::MaxDepth(1)]),
        WriteBatch::of_pattern("*", crate::PatternChange::Release),
        completion(true),
    ];
    let tickets = |batch: &WriteBatch, n: u64| [n % 3, 1][..batch.endings.len()].to_vec();
    let mut writes =
        batches.iter().zip(0..).map(|(batch, n)| Call::Write(tickets(batch, n), batch));
    let mut requests: Vec<Call> = writes.next().into_iter().collect();
    requests.extend([
        Call::Lease { first: 0, max: 3, wait: second },
        Call::Renew(0),
        Call::Release { ticket: 2, by_crash: true },
        Call::Reclaim(vec![(1, HeldLease { id: LeaseId(1), queue: 9, digest: [0; 16] })]),
    ]);
    requests.extend(writes.chain([
        Call::Contains(Digests(digests())),
        Call::Host(b"a".to_vec().into()),
        Call::Hosts { from: 0 },
        Call::Patterns,
        Call::Learned,
        Call::Rules,
        Call::Value("v".into()),
        Call::Values { prefix: "v".into(), after: String::new() },
        Call::Stats,
        Call::Sync,
        Call::Compact,
        Call::Import,
        Call::Leave { by_crash: false },
    ]));
    let leasing = Leasing { per_host: Some(2), host_delay: Some(second), ..Leasing::default() };
    let greeting = encode(&(Preamble::OURS, Purpose::Begin { session: 1, syncs: true, leasing }));
    [greeting].into_iter().chain(requests.iter().map(encode)).collect()
}
