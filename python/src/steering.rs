//! Counts, hosts, rules and revisits, between Python's values and the library's.

use std::time::{SystemTime, UNIX_EPOCH};

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict};
use seenlog::{Host, HostChange, Rule, Stats};
use serde_json::{Value, json};

use crate::errors::invalid;
use crate::options::{duration, name_argument};

/// A revisit whose interval shrinks for a page that changes, and grows for one that does not.
#[pyclass(module = "seenlog", frozen)]
pub struct AdaptiveRevisit(seenlog::Revisit);

#[pymethods]
impl AdaptiveRevisit {
    #[new]
    #[pyo3(signature = (*, changed, least, most))]
    fn new(changed: bool, least: &Bound<'_, PyAny>, most: &Bound<'_, PyAny>) -> PyResult<Self> {
        let (least, most) = (duration("least", least)?, duration("most", most)?);
        if most < least {
            return Err(invalid("most", "it is shorter than least"));
        }
        Ok(Self(seenlog::Revisit::adaptive(changed, least, most)))
    }
}

pub fn revisit(value: &Bound<'_, PyAny>) -> PyResult<seenlog::Revisit> {
    match value.cast::<AdaptiveRevisit>() {
        Ok(adaptive) => Ok(adaptive.get().0),
        // Python would take it for one second, or for none.
        Err(_) if value.is_instance_of::<PyBool>() => {
            Err(PyTypeError::new_err("revisit takes a time or an AdaptiveRevisit, not a bool"))
        }
        Err(_) => duration("revisit", value).map(seenlog::Revisit::after),
    }
}

pub fn unix_time(time: SystemTime) -> f64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}

/// An argument of `None` is as if it were left out.
pub fn host_change(keywords: Option<&Bound<'_, PyDict>>) -> PyResult<HostChange> {
    let (mut change, mut pauses) = (HostChange::new(), 0);
    for (name, value) in keywords.into_iter().flatten().filter(|(_, value)| !value.is_none()) {
        let name: &str = name.extract()?;
        pauses += usize::from(name.starts_with("pause"));
        change = change_one(change, name, &value).map_err(|e| name_argument(name, &value, e))?;
    }
    if pauses > 1 {
        Err(invalid("pause", "give paused or pause_for, not both"))
    } else {
        Ok(change)
    }
}

fn change_one(change: HostChange, name: &str, value: &Bound<'_, PyAny>) -> PyResult<HostChange> {
    Ok(match name {
        "delay" => change.delay(duration(name, value)?),
        "per_host" => change.per_host(value.extract()?),
        "quota" => change.quota(value.extract()?),
        "paused" if value.extract()? => change.pause(),
        "paused" => change.resume(),
        "pause_for" => change.pause_for(duration(name, value)?),
        "reset" if value.extract()? => change.reset(),
        "reset" => change,
        _ => return Err(PyTypeError::new_err("a host has no such setting")),
    })
}

/// Every field of a struct, with its times in seconds and its words as the options spell them.
pub struct Dict(Value);

impl Dict {
    pub fn of_stats(stats: Stats) -> Self {
        let mut fields = json!(stats);
        fields["mode"] = stats.mode.to_string().into();
        fields["order"] = stats.order.to_string().into();
        fields["group_by"] = stats.group_by.to_string().into();
        fields["normalization"] = stats.normalization.map(|rules| rules.to_string()).into();
        fields["next_revisit"] = stats.next_revisit.map(unix_time).into();
        fields["expire_after"] = stats.expire_after.map(|time| time.as_secs_f64()).into();
        Self(fields)
    }

    pub fn of_host(host: Host) -> Self {
        let mut fields = json!(host);
        fields["host"] = fields.as_object_mut().and_then(|all| all.remove("name")).into();
        fields["state"] = host.state.to_string().into();
        fields["until"] = host.until.map(unix_time).into();
        fields["delay"] = host.delay.map(|time| time.as_secs_f64()).into();
        fields["outage"] = host.outage.map(|time| time.as_secs_f64()).into();
        Self(fields)
    }
}

impl<'py> IntoPyObject<'py> for Dict {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        py.import("json")?.call_method1("loads", (self.0.to_string(),))
    }
}

/// In Python, a rule is a pair of the name of its kind and this.
#[derive(IntoPyObject)]
pub enum Argument {
    Glob(String),
    Limit(u32),
}

pub fn to_pair(rule: Rule) -> (String, Argument) {
    let text = rule.to_string();
    let (kind, argument) = text.split_once(' ').unwrap_or_default();
    match rule {
        Rule::Block(glob) | Rule::Allow(glob) => (kind.into(), Argument::Glob(glob)),
        _ => (kind.into(), Argument::Limit(argument.parse().unwrap_or_default())),
    }
}

pub fn rules(pairs: Option<&Bound<'_, PyAny>>) -> PyResult<Vec<Rule>> {
    let rule = |kind: &str, argument: &Bound<'_, PyAny>| {
        Ok(match kind {
            "block" => Rule::Block(argument.extract()?),
            "allow" => Rule::Allow(argument.extract()?),
            "max-depth" => Rule::MaxDepth(argument.extract()?),
            "max-length" => Rule::MaxLength(argument.extract()?),
            "max-segments" => Rule::MaxSegments(argument.extract()?),
            "max-repeats" => Rule::MaxRepeats(argument.extract()?),
            _ => {
                let kinds = "block, allow, max-depth, max-length, max-segments or max-repeats";
                return Err(invalid("rule", format!("{kind:?} is not {kinds}")));
            }
        })
    };
    let convert = |(kind, argument): (String, Bound<'_, PyAny>)| {
        rule(&kind, &argument).map_err(|error| name_argument(&kind, &argument, error))
    };
    let not_a_pair = |_| PyTypeError::new_err("expected rules such as [('block', '*/calendar/*')]");
    let pairs = pairs.map(PyAnyMethods::try_iter).transpose()?.into_iter().flatten();
    pairs.map(|pair| convert(pair?.extract().map_err(not_a_pair)?)).collect()
}
