//! Why entries wait: one of them for `explain`, and all that a run leaves behind.

use std::time::SystemTime;

use super::term::message;
use super::term::units::{show_count_of, show_time};
use crate::model::ALL_HOSTS;
use crate::model::pattern::closest;
use crate::{Entry, Error, Host, HostState, Pattern, Result, Rule, Store};

/// `the rule block */calendar/*`. The text is not yet escaped.
pub fn name_refusal(rule: &Rule) -> String {
    match rule {
        Rule::Allow(_) => "the allow rules, of which none matches it".into(),
        rule => format!("the rule {rule}"),
    }
}

/// All that keeps a pending entry from being leased now. The text is not yet escaped.
pub fn reasons(store: &Store, entry: &Entry) -> Result<Vec<String>> {
    let mut reasons = Vec::new();
    if let Some(time) = entry.not_before().filter(|&time| time > SystemTime::now()) {
        let time = show_time(time);
        reasons.push(match entry.reason() {
            Some(reason) => {
                let attempts = entry.attempts().into();
                let attempts = show_count_of(attempts, "failed attempt", "failed attempts");
                format!("it backs off until {time}, after {attempts}: {reason}")
            }
            None => format!("it was put off until {time}"),
        });
    }
    let refusal = store.refusing_rule(entry.url(), entry.depth())?;
    if let Some(rule) = refusal.filter(|rule| !entry.is_exempt() || rule.binds_all()) {
        reasons.push(format!("it is refused by {}; see `seenlog rules`", name_refusal(&rule)));
    }
    match store.host(ALL_HOSTS.as_bytes()) {
        // Where no hosts are kept, none holds an entry back.
        Err(Error::Unsupported { .. }) => {}
        all => reasons.extend(host_reason(&store.host(entry.group())?, &all?)),
    }
    let patterns = store.patterns()?;
    if let Some(pattern) = closest(&patterns, entry).filter(|pattern| pattern.held > 0) {
        let Pattern { name, held, pending, .. } = pattern;
        reasons.push(format!(
            "its pattern {name} has {held} of {pending} held; see `seenlog patterns`"
        ));
    }
    Ok(reasons)
}

fn host_reason(host: &Host, all: &Host) -> Option<String> {
    let until = |host: &Host| host.until.map(|time| format!(" until {}", show_time(time)));
    if all.state == HostState::Paused {
        let until = until(all).unwrap_or_default();
        return Some(format!(
            "the whole crawl is paused{until}; see `seenlog host STORE '*' --resume`"
        ));
    }
    let until = until(host).unwrap_or_default();
    let state = match host.state {
        HostState::Ready => return None,
        HostState::Full => "has as many pages out as it may".into(),
        HostState::Resting => format!("rests{until}"),
        HostState::Paused => format!("is paused{until}; see `seenlog host --resume`"),
        HostState::Down => "is down; the next run tries it again".into(),
        HostState::AtQuota => "is at its quota; see `seenlog host --quota`".into(),
    };
    Some(format!("its host {} {state}", host.name))
}

/// Says why a run that has ended by itself leaves entries behind, and how to go on with them.
/// What there is to say of hosts that are down is returned instead, as that is a failure.
pub fn report_leftovers(store: &Store, are_traps_named: bool) -> Result<Option<String>> {
    let stats = store.stats()?;
    let hosts = if stats.held > 0 { HeldHosts::of(store)? } else { HeldHosts::default() };
    let held = stats.held.saturating_sub(hosts.down.pending);
    let mut notes =
        if held > 0 { describe_held(store, &hosts, held, are_traps_named)? } else { Vec::new() };
    if stats.revisits > 0 {
        let next = stats.next_revisit.map(|time| format!(", the first at {}", show_time(time)));
        notes.push(format!(
            "{} for a later visit{}: run again then, or wait with --follow",
            show_count_of(stats.revisits, "entry waits", "entries wait"),
            next.unwrap_or_default(),
        ));
    }
    notes.iter().for_each(|note| message::say(format_args!("seenlog: {note}")));
    Ok((hosts.down.count > 0).then(|| describe_down(&hosts.down)))
}

/// The hosts that keep entries pending, by the cause.
#[derive(Default)]
struct HeldHosts {
    down: Group,
    paused: Group,
    at_quota: Group,
}

#[derive(Default)]
struct Group {
    /// The few with most pending.
    named: Vec<Host>,
    count: u64,
    pending: u64,
}

impl HeldHosts {
    fn of(store: &Store) -> Result<Self> {
        const NAMED_HOSTS: usize = 5;
        let (mut held, default_quota) = (Self::default(), store.host(ALL_HOSTS.as_bytes())?.quota);
        for host in store.hosts_in_no_order() {
            let host = host?;
            let group = match host.quota.or(default_quota) {
                _ if host.pending == 0 => continue,
                _ if host.state == HostState::Down => &mut held.down,
                _ if is_paused(&host) => &mut held.paused,
                Some(quota) if host.done >= quota => &mut held.at_quota,
                _ => continue,
            };
            (group.count, group.pending) = (group.count + 1, group.pending + host.pending);
            group.named.push(host);
            group.named.sort_by(|a, b| b.pending.cmp(&a.pending).then_with(|| a.name.cmp(&b.name)));
            group.named.truncate(NAMED_HOSTS);
        }
        Ok(held)
    }
}

fn is_paused(host: &Host) -> bool {
    host.state == HostState::Paused && host.until.is_none()
}

/// Keys that are no URLs share a host with no name.
pub fn name_host(host: &Host) -> &str {
    if host.name.is_empty() { "the host of keys that are no URLs" } else { &host.name }
}

fn stay(count: u64) -> String {
    show_count_of(count, "entry stays pending", "entries stay pending")
}

fn describe_down(hosts: &Group) -> String {
    let describe = |host: &Host| {
        let state = if host.done == 0 { "has served no page" } else { "is down" };
        format!(
            "{} {state} ({})",
            name_host(host),
            host.last_error.as_deref().unwrap_or("no reason")
        )
    };
    let mut causes: Vec<String> = hosts.named.iter().map(describe).collect();
    if let others @ 1.. = hosts.count - hosts.named.len() as u64 {
        let others = show_count_of(others, "other host is", "other hosts are");
        causes.push(format!("{others} down, as `seenlog hosts` shows"));
    }
    format!(
        "{}, as {}: run the same line to try again, or give entries up with `seenlog drop`",
        stay(hosts.pending),
        causes.join(", and "),
    )
}

fn describe_held(
    store: &Store,
    hosts: &HeldHosts,
    mut held: u64,
    are_traps_named: bool,
) -> Result<Vec<String>> {
    if is_paused(&store.host(ALL_HOSTS.as_bytes())?) {
        let cause = "the whole crawl is paused: `seenlog host STORE '*' --resume` ends that";
        return Ok(vec![format!("{}, as {cause}", stay(held))]);
    }
    let (mut notes, mut explained) = (Vec::new(), 0);
    let mut note = |first: Option<&String>,
                    (count, pending),
                    [one, many]: [&str; 2],
                    cause: &str| {
        let who = match (first, count) {
            (None, _) => return,
            (Some(only), 1) => format!("{only} is"),
            (Some(first), _) => format!("{first} and {} are", show_count_of(count - 1, one, many)),
        };
        explained += pending;
        notes.push(format!("{}, as {who} {cause}", stay(pending)));
    };
    for (hosts, cause) in [
        (&hosts.paused, "paused: `seenlog host STORE NAME --resume` ends that"),
        (&hosts.at_quota, "at the quota: `seenlog host STORE NAME --quota N` raises it"),
    ] {
        let first = hosts.named.first().map(|host| &host.name);
        note(first, (hosts.count, hosts.pending), ["other host", "other hosts"], cause);
    }
    let mut patterns = store.patterns()?;
    patterns.retain(|pattern| pattern.held > 0);
    patterns.sort_by_key(|pattern| std::cmp::Reverse(pattern.held));
    let (capped, mut traps): (Vec<_>, _) = patterns.into_iter().partition(|it| it.cap.is_some());
    if are_traps_named {
        held = held.saturating_sub(traps.drain(..).map(|pattern| pattern.held).sum());
    }
    for (patterns, cause) in [
        (traps, "held as a trap: `seenlog patterns STORE --release` lets them go"),
        (capped, "at the cap: `seenlog patterns STORE NAME --cap N` raises it"),
    ] {
        let counts = (patterns.len() as u64, patterns.iter().map(|pattern| pattern.held).sum());
        note(
            patterns.first().map(|pattern| &pattern.name),
            counts,
            ["other pattern", "other patterns"],
            cause,
        );
    }
    held = held.saturating_sub(explained);
    if held > 0 {
        let next = "`seenlog rules` changes those, and `seenlog drop` gives entries up";
        notes.push(format!("{}, refused by the rules: {next}", stay(held)));
    }
    Ok(notes)
}
