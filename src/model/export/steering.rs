//! The lines of hosts, rules and values.

use std::borrow::Cow;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::declare_line;
use super::spelling::Bytes;
use crate::error::{Error, Result};
use crate::model::outage::{Outage, Sign};
use crate::model::values::check_value;
use crate::model::{FOR_EVER, Health, HostChange, HostProfile, Rule};

declare_line! {
    #[derive(Default)]
    #[serde(bound(deserialize = "'de: 'a"))]
    HostLine<'a> {
        ;
        name: Bytes<'a>,
        done: u64,
        delay_ms: Option<u32>,
        per_host: Option<u32>,
        quota: Option<u64>,
        /// Without an end.
        paused: bool,
        paused_until_ms: u64,
        rest_until_ms: u64,
        asked_ms: u64,
        failures: u32,
        outage: Option<OutageLine>,
        last_error: Cow<'a, str>,
    }
}

declare_line! {
    #[derive(PartialEq)]
    OutageLine { #[serde(with = "SignName")] sign: Sign, seconds: u32; down: bool, }
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Sign", rename_all = "snake_case")]
enum SignName {
    PagesFailed,
    Unreachable,
    HostsFailed,
}

impl HostLine<'_> {
    pub fn of(profile: HostProfile) -> Self {
        let HostProfile { delay_ms, per_host, quota, paused_until_ms, rest_until_ms, health } =
            profile;
        let paused = paused_until_ms == FOR_EVER;
        let outage =
            |Outage { sign, seconds, is_down }| OutageLine { sign, seconds, down: is_down };
        Self {
            delay_ms,
            per_host,
            quota,
            paused,
            paused_until_ms: if paused { 0 } else { paused_until_ms },
            rest_until_ms,
            failures: if let Health::Failures(pages) = health { pages } else { 0 },
            outage: health.outage().map(outage),
            ..Self::default()
        }
    }

    pub fn profile(&self) -> Result<HostProfile> {
        let Self { delay_ms, per_host, quota, rest_until_ms, .. } = *self;
        let delay = delay_ms.map(|ms| Duration::from_millis(ms.into()));
        HostChange { delay, per_host, ..HostChange::new() }.check()?;
        let health = match self.outage {
            Some(OutageLine { sign, seconds, down }) => {
                Health::Outage(Outage { sign, seconds, is_down: down })
            }
            None => Health::Failures(self.failures),
        };
        let paused_until_ms = if self.paused { FOR_EVER } else { self.paused_until_ms };
        Ok(HostProfile { delay_ms, per_host, quota, paused_until_ms, rest_until_ms, health })
    }
}

declare_line! {
    RuleLine { kind: String; glob: Option<String>, limit: Option<u32>, refused: u64, }
}

impl RuleLine {
    pub fn of(rule: &Rule, refused: u64) -> Self {
        let (kind, detail) = rule.parts();
        Self { kind: kind.into(), glob: detail.ok().map(Into::into), limit: detail.err(), refused }
    }

    pub fn rule(&self) -> Result<Rule> {
        let globs =
            self.glob.iter().flat_map(|it| [Rule::Block, Rule::Allow].map(|of| of(it.into())));
        let limits = [Rule::MaxDepth, Rule::MaxLength, Rule::MaxSegments, Rule::MaxRepeats];
        let mut rules = globs.chain(self.limit.iter().flat_map(|&most| limits.map(|of| of(most))));
        rules.find(|rule| rule.parts().0 == self.kind).ok_or_else(|| {
            Error::invalid("rule", "its kind is unknown, or it lacks its glob or its limit")
        })
    }
}

declare_line! {
    #[serde(bound(deserialize = "'de: 'a"))]
    ValueLine<'a> { name: Cow<'a, str>, value: Bytes<'a>; }
}

impl<'a> ValueLine<'a> {
    pub fn of(name: &'a str, value: &'a [u8]) -> Self {
        Self { name: name.into(), value: value.into() }
    }

    pub fn change(&self) -> Result<(&str, Option<&[u8]>)> {
        let change = (&*self.name, Some(&*self.value));
        check_value(change).map(|()| change)
    }
}
