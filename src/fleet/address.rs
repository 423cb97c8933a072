//! Parses `redis://user:password@host:port/db#name` and its kin.
//!
//! No error quotes the address: in one that does not parse, any part may be a password.

use std::ffi::OsString;
use std::fmt;
use std::time::Duration;

use percent_encoding::percent_decode_str;

use crate::{Error, Result};

const DEFAULT_PORT: u16 = 6379;
const DEFAULT_SENTINEL_PORT: u16 = 26379;
const DEFAULT_NAME: &str = "default";
const MAX_NAME_BYTES: usize = 200;
const STRAYS: &str = "'\"`‘’“”\u{200b}\u{200e}\u{200f}\u{feff}";
const PASSWORD_VARIABLES: [&str; 2] = ["SEENLOG_REDIS_PASSWORD", "REDISCLI_AUTH"];
pub(super) const SENTINEL_PASSWORD_VARIABLE: &str = "SEENLOG_SENTINEL_PASSWORD";

/// One server.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Node {
    pub host: String,
    pub port: u16,
    /// The host name that a Cluster node goes by, if `host` is only its address.
    pub announced_name: Option<String>,
}

/// Where a fleet is and how to get in. It has no `Debug`, and `Display` leaves the login out.
pub(super) struct Address {
    pub tls: bool,
    pub cluster: bool,
    /// If this is set, `nodes` are Sentinels, and this is their name for the servers.
    pub service: Option<String>,
    pub nodes: Vec<Node>,
    pub db: u32,
    pub name: String,
    pub user: Option<Vec<u8>>,
    pub password: Option<Vec<u8>>,
    pub query: Query,
}

/// An environment variable, unless it is empty.
pub(super) fn variable(name: &str) -> Option<Vec<u8>> {
    std::env::var_os(name).map(OsString::into_encoded_bytes).filter(|value| !value.is_empty())
}

impl Address {
    /// Parses `text`, and takes the password from the environment if `text` has none.
    pub fn resolve(text: &str) -> Result<Self> {
        let mut address = Self::parse(text)?;
        address.password = address.password.or(PASSWORD_VARIABLES.into_iter().find_map(variable));
        Ok(address)
    }

    fn parse(text: &str) -> Result<Self> {
        let (scheme, rest) = split_scheme(text)?;
        let scheme = scheme.to_ascii_lowercase();
        let (tls, kind) =
            (scheme.starts_with("rediss"), scheme.find('+').map_or("", |at| &scheme[at..]));
        let (cluster, sentinel) = (kind == "+cluster", kind == "+sentinel");
        if !matches!(scheme.strip_suffix(kind), Some("redis" | "rediss"))
            || !(kind.is_empty() || cluster || sentinel)
        {
            return Err(invalid(
                "the scheme is unknown, and Unix sockets are not offered: write redis or rediss, \
                 alone or with +cluster or +sentinel, for Valkey too",
            ));
        }
        let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        if login.contains(['/', '?', '#']) {
            return Err(invalid(
                "write `/`, `?` and `#` in a password as %2F, %3F and %23, and `@` in a name as %40",
            ));
        }
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (rest, name) = rest.split_once('#').unwrap_or((rest, ""));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (nodes, mut db) = rest.split_once('/').unwrap_or((rest, ""));

        let default_port = if sentinel { DEFAULT_SENTINEL_PORT } else { DEFAULT_PORT };
        let nodes = nodes.split(',').map(|node| parse_node(node, default_port));
        let nodes = nodes.collect::<Result<Vec<_>>>()?;
        if nodes.len() > 1 && kind.is_empty() {
            return Err(invalid(
                "there are several nodes: use the scheme redis+cluster or redis+sentinel",
            ));
        }
        let mut service = None;
        if sentinel {
            let name;
            (name, db) = db.split_once('/').unwrap_or((db, ""));
            service = Some(printable(name).filter(|name| !name.is_empty()).ok_or_else(|| {
                invalid("name the Sentinels' service, as in redis+sentinel://host:26379/mymaster/0")
            })?);
        }
        let db = match db {
            "" => 0,
            db => db.parse().map_err(|_| invalid("the database after `/` must be a number: write /0, and the fleet's name after `#`"))?,
        };
        if db != 0 && cluster {
            return Err(invalid("a Cluster has only database 0: leave the database out"));
        }
        let decode = |text| Some(percent_decode_str(text).collect()).filter(|_| !text.is_empty());
        let (user, password) = (decode(user), decode(password));
        let name = parse_name(name)?;
        let query = Query::parse(query)?;
        if query.tls_name.is_some() && !tls {
            return Err(invalid("tls_name needs TLS: start the scheme with rediss"));
        }
        Ok(Self { tls, cluster, service, nodes, db, name, user, password, query })
    }
}

/// Names the usual slips of pasting, of `.env` files and of code that handles paths.
fn split_scheme(text: &str) -> Result<(&str, &str)> {
    let is_stray = |c: char| c.is_whitespace() || c.is_control() || STRAYS.contains(c);
    if text.starts_with(is_stray) || text.ends_with(is_stray) {
        return Err(invalid(
            "it starts or ends with a quote, a blank or an invisible character: remove that",
        ));
    }
    let Some((scheme, rest)) = text.split_once("://") else {
        return Err(invalid(
            "it does not start with `redis://`, with a colon and two slashes: write it as in \
             redis://db:6379/0#news, and pass it as text, since a path object drops a slash; if a \
             folder is meant, give it a name without a colon",
        ));
    };
    if scheme.contains(|c: char| !c.is_ascii_alphanumeric() && !"+-".contains(c)) {
        return Err(invalid("something stands before the scheme: start it with redis://"));
    }
    Ok((scheme, rest))
}

fn parse_node(text: &str, default_port: u16) -> Result<Node> {
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) if !text.ends_with(']') => {
            let cause = "a port must be a number from 1 to 65535: correct it, or leave it out";
            (host, port.parse().ok().filter(|&port| port != 0).ok_or_else(|| invalid(cause))?)
        }
        _ => (text, default_port),
    };
    let host = parse_host(host).ok_or_else(|| {
        invalid("a host is missing or malformed: write it as in redis://db.example:6379")
    })?;
    Ok(Node { host, port, announced_name: None })
}

fn parse_host(text: &str) -> Option<String> {
    Some(match url::Host::parse(text).ok()? {
        url::Host::Ipv6(ip) => ip.to_string(),
        host => host.to_string(),
    })
}

fn printable(text: &str) -> Option<String> {
    let name = percent_decode_str(text).decode_utf8().ok()?;
    (name.len() <= MAX_NAME_BYTES && !name.contains(char::is_control)).then(|| name.into_owned())
}

fn parse_name(text: &str) -> Result<String> {
    // Taken as part of the name, it would lead to another fleet, and an empty one.
    if text.split(['?', '&']).skip(1).any(|option| Query::default().set(option).is_some()) {
        return Err(invalid(
            "an option follows the name: write the `?` and its options before `#`",
        ));
    }
    printable(if text.is_empty() { DEFAULT_NAME } else { text }).ok_or_else(|| {
        invalid(format!(
            "the name after `#` must be printable UTF-8 of at most {MAX_NAME_BYTES} bytes: \
             choose another"
        ))
    })
}

/// The options after `?`.
#[derive(Default)]
pub(super) struct Query {
    /// How long to retry a request, if not the default.
    pub retry_for: Option<Duration>,
    /// The name that every certificate must bear, in place of each node's own.
    pub tls_name: Option<String>,
    /// The user accepts servers that are set to lose data.
    pub is_volatile: bool,
}

impl Query {
    fn parse(text: &str) -> Result<Self> {
        let mut query = Self::default();
        for option in text.split('&').filter(|option| !option.is_empty()) {
            query.set(option).ok_or_else(|| {
                invalid(
                    "an option after `?` is not valid: write retry_for=SECONDS, tls_name=HOST or \
                     volatile=true, with `&` between two",
                )
            })?;
        }
        Ok(query)
    }

    fn set(&mut self, option: &str) -> Option<()> {
        match option.split_once('=')? {
            ("retry_for", seconds) => {
                self.retry_for = Some(Duration::try_from_secs_f64(seconds.parse().ok()?).ok()?);
            }
            ("tls_name", name) => self.tls_name = Some(parse_host(name)?),
            ("volatile", is_volatile) => self.is_volatile = is_volatile.parse().ok()?,
            _ => return None,
        }
        Some(())
    }
}

fn invalid(cause: impl Into<String>) -> Error {
    Error::invalid("fleet address", cause)
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port, .. } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.tls { "rediss" } else { "redis" };
        let nodes = self.nodes.iter().map(Node::to_string).collect::<Vec<_>>().join(",");
        if self.cluster {
            write!(f, "{scheme}+cluster://{nodes}#{}", self.name)
        } else if let Some(service) = &self.service {
            write!(f, "{scheme}+sentinel://{nodes}/{service}/{}#{}", self.db, self.name)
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
            ("redis+sentinel://:secret@a,b:1/main", "redis+sentinel://a:26379,b:1/main/0#default"),
            (
                "rediss+sentinel://a/m/3?tls_name=db&retry_for=1#x",
                "rediss+sentinel://a:26379/m/3#x",
            ),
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
            ("redis+unix://:secret@db", "scheme"),
            ("redisss://:secret@db", "scheme"),
            ("redis+sentinel://:secret@db", "service"),
            ("redis://:secret@db?tls_name=db", "rediss"),
            ("rediss://:secret@db?tls_name=", "tls_name=HOST"),
            ("\"redis://:secret@db\"", "quote"),
            ("redis://:secret@db#news\r", "invisible"),
            ("redis:/:secret@db", "two slashes"),
            ("STORE=redis://:secret@db", "before the scheme"),
            ("redis://", "host"),
            ("redis://me:secret", "port"),
            ("redis://:secret#1@db", "%23"),
            ("redis://db/secret", "database"),
            ("redis://db?password=secret", "retry_for"),
            ("redis://db?retry_for=-1", "retry_for"),
            ("redis://db?volatile=maybe", "volatile=true"),
            ("redis://:secret@db#news?volatile=true", "before `#`"),
            ("redis://:secret@a,b", "redis+cluster"),
            ("redis+cluster://:secret@a/1", "database 0"),
            ("redis://:secret@db#%0A", "printable"),
        ] {
            let message = Address::parse(text).err().expect(text).to_string();
            assert!(message.contains(cause) && !message.contains("secret"), "{text}: {message}");
        }
    }
}
