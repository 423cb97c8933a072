//! What `host` and `hosts` share: a host as text and as JSON.

use serde::Serialize;

use super::term::units::{show_count, show_duration, show_exact_time, show_time};
use crate::model::hide_url_passwords;
use crate::{Host, HostState};

/// It borrows from the host, since a million may be printed.
#[derive(Serialize)]
struct Object<'a> {
    host: &'a str,
    pending: u64,
    leased: u64,
    done: u64,
    failed: u64,
    #[serde(serialize_with = "as_text")]
    state: HostState,
    until: Option<String>,
    outage_seconds: Option<u64>,
    delay_seconds: Option<f64>,
    per_host: Option<u32>,
    quota: Option<u64>,
    last_error: Option<String>,
}

fn as_text<S: serde::Serializer>(state: &HostState, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(state)
}

pub fn write_json(host: &Host, line: &mut Vec<u8>) {
    let Host { pending, leased, done, failed, state, per_host, quota, .. } = *host;
    let object = Object {
        host: &host.name,
        pending,
        leased,
        done,
        failed,
        state,
        until: host.until.map(show_exact_time),
        outage_seconds: host.outage.map(|time| time.as_secs()),
        delay_seconds: host.delay.map(|delay| delay.as_secs_f64()),
        per_host,
        quota,
        last_error: host
            .last_error
            .as_ref()
            .map(|error| String::from_utf8_lossy(&hide_url_passwords(error.as_bytes())).into()),
    };
    serde_json::to_writer(line, &object).expect("memory takes any text and number");
}

/// `paused`, `resting until 2031-01-05T12:00:00Z`.
pub fn describe_state(host: &Host) -> String {
    match host.until {
        Some(until) => format!("{} until {}", host.state, show_time(until)),
        None => host.state.to_string(),
    }
}

/// Each setting by the name of its flag, with the host's own value if it has one.
pub fn settings(host: &Host) -> [(&'static str, Option<String>); 3] {
    [
        ("delay", host.delay.map(show_duration)),
        ("per-host", host.per_host.map(|leases| show_count(leases.into()))),
        ("quota", host.quota.map(show_count)),
    ]
}
