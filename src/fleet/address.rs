//! Parses `redis://user:password@host:port/db#name` and its kin.
//!
//! No error quotes the address: in one that does not parse, any part may be a password.

use std::fmt;
use std::time::Duration;

use percent_encoding::percent_decode_str;

use crate::{Error, Result};

const DEFAULT_PORT: u16 = 6379;
const DEFAULT_NAME: &str = "default";
const MAX_NAME_BYTES: usize = 200;
const PASSWORD_VARIABLES: [&str; 2] = ["SEENLOG_REDIS_PASSWORD", "REDISCLI_AUTH"];

/// One server.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Node {
    pub host: String,
    pub port: u16,
}

/// Where a fleet is and how to get in. It has no `Debug`, and `Display` leaves the login out.
pub(super) struct Address {
    pub tls: bool,
    pub cluster: bool,
    pub nodes: Vec<Node>,
    pub db: u32,
    pub name: String,
    pub user: Option<Vec<u8>>,
    pub password: Option<Vec<u8>>,
    /// How long to retry a request, if not the default.
    pub retry_for: Option<Duration>,
}

impl Address {
    /// Parses `text`, and takes the password from the environment if `text` has none.
    pub fn resolve(text: &str) -> Result<Self> {
        let mut address = Self::parse(text)?;
        let mut values = PASSWORD_VARIABLES.iter().filter_map(std::env::var_os);
        let from_environment = values.find(|value| !value.is_empty());
        address.password = address.password.or(from_environment.map(|v| v.into_encoded_bytes()));
        Ok(address)
    }

    fn parse(text: &str) -> Result<Self> {
        let (scheme, rest) = text.split_once("://").unwrap_or_default();
        let (tls, cluster) = match scheme.to_ascii_lowercase().as_str() {
            "redis" => (false, false),
            "rediss" => (true, false),
            "redis+cluster" => (false, true),
            "rediss+cluster" => (true, true),
            _ => {
                return Err(invalid(
                    "the scheme must be redis, rediss, redis+cluster or rediss+cluster, \
                     for Valkey too; Sentinel and Unix sockets are not offered",
                ));
            }
        };
        let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        if login.contains(['/', '?', '#']) {
            return Err(invalid(
                "write `/`, `?` and `#` in a password as %2F, %3F and %23, and `@` in a name as %40",
            ));
        }
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (rest, name) = rest.split_once('#').unwrap_or((rest, ""));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (nodes, db) = rest.split_once('/').unwrap_or((rest, ""));

        let nodes = nodes.split(',').map(parse_node).collect::<Result<Vec<_>>>()?;
        if nodes.len() > 1 && !cluster {
            return Err(invalid("a list of nodes needs the scheme redis+cluster"));
        }
        let db = match db {
            "" => 0,
            db => db.parse().map_err(|_| invalid("the database after `/` must be a number"))?,
        };
        if db != 0 && cluster {
            return Err(invalid("a Cluster has only database 0"));
        }
        let decode = |text| Some(percent_decode_str(text).collect()).filter(|_| !text.is_empty());
        let (user, password) = (decode(user), decode(password));
        let (name, retry_for) = (parse_name(name)?, parse_query(query)?);
        Ok(Self { tls, cluster, nodes, db, name, user, password, retry_for })
    }
}

fn parse_node(text: &str) -> Result<Node> {
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) if !text.ends_with(']') => {
            let port = port.parse().ok().filter(|&port| port != 0);
            (host, port.ok_or_else(|| invalid("a port must be a number from 1 to 65535"))?)
        }
        _ => (text, DEFAULT_PORT),
    };
    let host =
        match url::Host::parse(host).map_err(|_| invalid("a host is missing or malformed"))? {
            url::Host::Ipv6(ip) => ip.to_string(),
            host => host.to_string(),
        };
    Ok(Node { host, port })
}

fn parse_name(text: &str) -> Result<String> {
    match percent_decode_str(text).decode_utf8() {
        Ok(name) if name.is_empty() => Ok(DEFAULT_NAME.to_owned()),
        Ok(name) if name.len() <= MAX_NAME_BYTES && !name.contains(char::is_control) => {
            Ok(name.into_owned())
        }
        _ => Err(invalid(format!(
            "the name after `#` must be printable UTF-8 of at most {MAX_NAME_BYTES} bytes"
        ))),
    }
}

fn parse_query(query: &str) -> Result<Option<Duration>> {
    if query.is_empty() {
        return Ok(None);
    }
    let seconds = query.strip_prefix("retry_for=").and_then(|seconds| seconds.parse().ok());
    match seconds.map(Duration::try_from_secs_f64) {
        Some(Ok(duration)) => Ok(Some(duration)),
        _ => Err(invalid("the only option after `?` is retry_for=SECONDS")),
    }
}

fn invalid(cause: impl Into<String>) -> Error {
    Error::invalid("fleet address", cause)
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.tls { "rediss" } else { "redis" };
        let nodes = self.nodes.iter().map(Node::to_string).collect::<Vec<_>>().join(",");
        if self.cluster {
            write!(f, "{scheme}+cluster://{nodes}#{}", self.name)
        } else {
            write!(f, "{scheme}://{nodes}/{}#{}", self.db, self.name)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_is_read_and_shown_without_its_login() {
        for (text, shown) in [
            ("redis://db", "redis://db:6379/0#default"),
            ("rediss://me:secret@DB:1/3?retry_for=2#a%20b", "rediss://db:1/3#a b"),
            ("redis://[::1]/#x", "redis://[::1]:6379/0#x"),
            ("redis+cluster://:secret@a:1,[::1]:2/0#x", "redis+cluster://a:1,[::1]:2#x"),
        ] {
            assert_eq!(Address::parse(text).unwrap().to_string(), shown);
        }
    }

    #[test]
    fn a_password_is_percent_decoded_and_may_hold_at_signs_and_colons() {
        let address = Address::parse("redis://me:p@s:s%2F@db").unwrap();
        assert_eq!(
            (address.user.unwrap(), address.password.unwrap()),
            (b"me".into(), b"p@s:s/".into())
        );
    }

    #[test]
    fn a_bad_address_is_refused_by_cause_and_never_quoted() {
        for (text, cause) in [
            ("redis+sentinel://:secret@db", "scheme"),
            ("redis://", "host"),
            ("redis://me:secret", "port"),
            ("redis://:secret#1@db", "%23"),
            ("redis://db/secret", "database"),
            ("redis://db?password=secret", "retry_for"),
            ("redis://db?retry_for=-1", "retry_for"),
            ("redis://:secret@a,b", "redis+cluster"),
            ("redis+cluster://:secret@a/1", "database 0"),
            ("redis://:secret@db#%0A", "printable"),
        ] {
            let message = Address::parse(text).err().expect(text).to_string();
            assert!(message.contains(cause) && !message.contains("secret"), "{text}: {message}");
        }
    }
}
