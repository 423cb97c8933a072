//! More hosts than stay in memory: they leave, and come back for their turns and for their changes.

use std::collections::BTreeMap;

use seenlog::internals::Tuning;
use seenlog::{Completion, HostChange, HostState, Options, Push};

use crate::support::*;

const HOSTS: usize = 2000;

fn rig_with(options: Options) -> Rig {
    Rig::tuned(options, Tuning { saved_hosts: Some(0), ..small() })
}

fn url(host: usize, page: usize) -> String {
    format!("https://host{host}.example/{page}")
}

fn push_round(rig: &Rig, hosts: usize, page: usize) -> Vec<String> {
    let urls: Vec<_> = (0..hosts).map(|host| url(host, page)).collect();
    for some in urls.chunks(hosts / 20) {
        rig.push_all(some);
        rig.catch_up();
    }
    urls
}

/// Saves every host, and has as many leave as will. Only a host that arrives makes room for more.
fn send_hosts_away(rig: &Rig, hosts: usize) {
    rig.clock.advance(2 * SECOND);
    rig.compact().unwrap();
    let strangers: Vec<_> = (0..hosts).map(|host| format!("https://stranger{host}/")).collect();
    let pushes = strangers.iter().map(|url| Push::new(url).after(999 * DAY));
    rig.push_many(&pushes.collect::<Vec<_>>()).unwrap();
    rig.remove_value("any change will do").unwrap();
}

#[test]
fn a_wide_crawl_keeps_its_order_and_its_counts_with_few_hosts_in_memory() {
    // A host that has changed stays until its checkpoint, so those must come often.
    let tuning = Tuning { saved_hosts: Some(0), journal_limit_bytes: 16 << 10, ..small() };
    let mut rig = Rig::tuned(Options::new(), tuning);
    let urls: Vec<_> = (0..2).flat_map(|page| push_round(&rig, 5 * HOSTS, page)).collect();
    rig.compact().unwrap();
    rig.reopen();
    assert_eq!((rig.hosts_in_memory(), rig.stats().unwrap().hosts), (0, 5 * HOSTS as u64));
    for some in urls.chunks(100) {
        let leases = rig.lease_many(100).unwrap();
        assert!(leases.iter().map(|lease| url_of(lease)).eq(some.iter().cloned()));
        rig.complete_all(leases).unwrap();
        rig.clock.advance(SECOND);
        rig.catch_up();
        assert!(rig.hosts_in_memory() < HOSTS, "{}", rig.hosts_in_memory());
    }
    rig.kill();
    let hosts: Vec<_> = rig.hosts().unwrap().map(Result::unwrap).collect();
    assert!(
        hosts.len() == 5 * HOSTS && hosts.iter().all(|host| (host.pending, host.done) == (0, 2))
    );
}

#[test]
fn hosts_that_have_left_wait_out_their_delay_and_no_longer() {
    let rig = rig_with(Options::new().host_delay(DAY));
    let [first, second] = [0, 1].map(|page| push_round(&rig, HOSTS, page));
    assert_eq!(rig.drain(), first);
    send_hosts_away(&rig, HOSTS);
    assert!(rig.hosts_in_memory() < HOSTS + HOSTS / 10);
    rig.clock.advance(DAY - 3 * SECOND);
    assert!(rig.has_none_ready());
    rig.clock.advance(SECOND);
    assert_eq!(rig.drain(), second);
}

#[test]
fn hosts_that_have_left_at_their_quota_go_on_once_it_is_raised() {
    let rig = rig_with(Options::new());
    rig.set_host("*", HostChange::new().quota(1)).unwrap();
    let [first, mut second] = [0, 1].map(|page| push_round(&rig, HOSTS, page));
    assert_eq!(rig.drain(), first);
    send_hosts_away(&rig, HOSTS);
    assert!(rig.hosts_in_memory() < HOSTS + HOSTS / 10);
    assert_eq!(rig.stats().unwrap().held, HOSTS as u64);

    rig.set_host("host7.example", HostChange::new().quota(2)).unwrap();
    assert_eq!(rig.drain(), [second.remove(7)]);
    rig.set_host("*", HostChange::new().quota(2)).unwrap();
    assert_eq!(rig.stats().unwrap().held, 0);
    assert_eq!(rig.drain(), second);
}

#[test]
fn one_ready_host_is_found_behind_more_than_a_call_looks_at() {
    const MANY: usize = 10 * HOSTS;
    let mut rig = rig_with(Options::new());
    rig.set_host("*", HostChange::new().quota(0)).unwrap();
    push_round(&rig, 2 * MANY, 0);
    rig.set_host(url(2 * MANY - 1, 0), HostChange::new().quota(1)).unwrap();
    rig.compact().unwrap();
    rig.reopen();
    assert_eq!(rig.drain(), [url(2 * MANY - 1, 0)]);
    assert!(rig.hosts_in_memory() < MANY, "{}", rig.hosts_in_memory());
}

#[test]
fn the_next_run_tries_the_hosts_again_that_are_down_among_many() {
    let mut rig = rig_with(Options::new().max_outage(std::time::Duration::ZERO));
    let urls = push_round(&rig, 10 * HOSTS, 0);
    let mut leases = rig.lease_many(urls.len()).unwrap();
    for lease in leases.drain(..50) {
        rig.unreachable(lease, "it is gone").unwrap();
    }
    rig.complete_all(leases).unwrap();
    let down = rig.hosts().unwrap().filter(|host| host.as_ref().unwrap().state == HostState::Down);
    assert_eq!(down.count(), 50);
    rig.compact().unwrap();
    rig.reopen();
    let mut again = rig.drain();
    again.sort_by_key(|url| urls.iter().position(|other| other == url));
    assert_eq!(again, urls[..50]);
}

#[test]
fn the_patterns_of_one_host_bring_no_other_into_memory() {
    let mut rig = rig_with(Options::new());
    let urls = push_round(&rig, 5 * HOSTS, 0);
    rig.compact().unwrap();
    rig.reopen();
    rig.complete_with(rig.next(), Completion::new().text("A few words of its own")).unwrap();
    assert_eq!((rig.patterns().unwrap().len(), url_of(&rig.next())), (1, urls[1].clone()));
    assert!(rig.hosts_in_memory() < HOSTS / 2, "{}", rig.hosts_in_memory());
}

#[test]
fn values_are_as_they_were_last_set_wherever_they_lie() {
    let mut rig = Rig::tuned(Options::new(), Tuning { compaction_width: 2, ..small() });
    let (mut expected, mut random) = (BTreeMap::new(), fastrand::Rng::with_seed(1));
    rig.push(url(0, 0)).unwrap();
    for _ in 0..1500 {
        let name =
            format!("{}{}", ["a", "ab:", "robots.txt of "][random.usize(..3)], random.u8(..60));
        assert!(rig.value(&name).unwrap().as_ref() == expected.get(&name), "{name}");
        match random.u8(..100) {
            0..60 => {
                let bits = random.u32(..18);
                let value = vec![random.u8(..); random.usize(..1 << bits)];
                rig.set_value(&name, &value).unwrap();
                expected.insert(name, value);
            }
            60..80 => {
                rig.remove_value(&name).unwrap();
                expected.remove(&name);
            }
            80..90 => rig.catch_up(),
            90 => rig.kill(),
            _ => {
                let prefix = &name[..random.usize(..=name.len())];
                let listed: Vec<_> = rig.values(prefix).map(Result::unwrap).collect();
                let wanted = expected.iter().filter(|(name, _)| name.starts_with(prefix));
                assert!(listed.iter().map(|(name, value)| (name, value)).eq(wanted), "{prefix}");
            }
        }
    }
}

#[test]
fn a_delay_that_was_set_during_a_lease_outlasts_the_leaving_of_other_hosts() {
    let rig = rig_with(Options::new());
    rig.push(url(0, 0)).unwrap();
    let lease = rig.lease().unwrap().unwrap();
    rig.set_host(url(0, 0), HostChange::new().delay(DAY)).unwrap();
    rig.complete(lease, &[]).unwrap();
    send_hosts_away(&rig, HOSTS);
    rig.push(url(0, 1)).unwrap();
    assert!(rig.has_none_ready());
    rig.clock.advance(DAY);
    assert_eq!(rig.drain(), [url(0, 1)]);
}
