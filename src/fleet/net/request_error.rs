//! Why a request failed, and whether trying again can help.

use std::error::Error as _;
use std::io;

use redis::{RedisError, ServerError};
use rustls::CertificateError::{NotValidForName, NotValidForNameContext};
use rustls::Error::InvalidCertificate;

use crate::fleet::address::Node;

pub(super) const IS_A_CLUSTER: &str =
    "the server is part of a Cluster: use the scheme redis+cluster";
pub(super) const IS_A_SENTINEL: &str =
    "the server is a Sentinel: use the scheme redis+sentinel, and name the service after `/`";
pub(in crate::fleet) const LOST_ITS_DATA: &str = "has lost this fleet's data: it was flushed, evicted, or not kept over a restart; restore the \
     server from a backup, or start a new fleet under another name";
/// The next step when what the server holds is not what seenlog left there.
pub(super) const WHEN_DAMAGED: &str = "see that maxmemory-policy is noeviction and that \
    nothing else writes to the keys `seenlog:*`, and then restore the server from a backup";
pub(super) const WHEN_GARBLED: &str = "check that the address is that of Redis 6.2 or later, or of \
    Valkey, and not of a proxy";
pub(super) const WHEN_AWAY: &str = "check the address and the server, and run this again \
    (`?retry_for=SECONDS` in the address waits longer)";
pub(super) const WHEN_FULL: &str = "give the server more room, or make some with `seenlog drop`, \
    and run this again";

/// A command inside a script meets a Cluster's troubles in these words, and with no code.
const KEY_IS_ELSEWHERE: &str = "attempted to access a non local key";
const CLUSTER_IS_DOWN: &str = "while the cluster is down";

/// A failed request. The text names the cause for the user.
#[derive(Clone, Debug)]
pub(super) enum RequestError {
    /// The server is well, and has only some of the request's keys: their slot is being moved.
    Moving(String),
    /// The server is down, restarting or failing over.
    Passing(String),
    /// The server is out of memory or disk. Other workers may yet free some.
    Full(String),
    /// Asking again would give the same answer.
    Lasting(String),
}

impl RequestError {
    /// Of several troubles, the gravest decides what happens next.
    pub fn gravest(troubles: Vec<Self>) -> Option<Self> {
        troubles.into_iter().max_by_key(|trouble| match trouble {
            Self::Moving(_) => 0,
            Self::Passing(_) => 1,
            Self::Full(_) => 2,
            Self::Lasting(_) => 3,
        })
    }

    pub fn moving(node: &Node) -> Self {
        Self::Moving(format!("{node} is moving a slot to another node"))
    }

    pub fn of_io(node: &Node, error: io::Error) -> Self {
        Self::of_connection(node, &error.into())
    }

    /// The connection failed, so there was no answer.
    pub fn of_connection(node: &Node, error: &RedisError) -> Self {
        if let Some(tls) = tls_cause(error) {
            let advice = match tls {
                InvalidCertificate(NotValidForName | NotValidForNameContext { .. }) => {
                    "give the certificate's name in the address, as `?tls_name=NAME`"
                }
                InvalidCertificate(_) => {
                    "check the certificate, and name a private authority's file in SSL_CERT_FILE"
                }
                _ => "check that this port speaks TLS, and asks for no client certificate",
            };
            Self::Lasting(format!("TLS with {node} failed: {tls}; {advice}"))
        } else if error.is_timeout() {
            Self::Passing(format!("cannot reach {node}: timed out"))
        } else if error.is_io_error() {
            Self::Passing(format!("cannot reach {node}: {error}"))
        } else if error.kind() == redis::ErrorKind::Parse {
            // The parser's message quotes what it read, which may be an echo of our own AUTH.
            Self::Passing(format!("{node} broke off its reply, or does not speak as Redis does"))
        } else {
            Self::Lasting(format!("cannot connect to {node}: {error}; {WHEN_GARBLED}"))
        }
    }

    /// The server answered with an error.
    pub fn of_refusal(node: &Node, error: &ServerError) -> Self {
        let (code, details) = code_and_details(error);
        match code {
            "OOM" => Self::Full(format!("{node} is full: it is out of memory (maxmemory)")),
            "MISCONF" => Self::Full(format!("{node} cannot write to its disk: {details}")),
            "NOAUTH" => Self::Lasting(format!(
                "{node} requires authentication: put the password in the address or in \
                 SEENLOG_REDIS_PASSWORD"
            )),
            "LOST" => Self::Lasting(format!("{node} {LOST_ITS_DATA}")),
            "ASK" | "TRYAGAIN" => Self::moving(node),
            _ if details.contains(KEY_IS_ELSEWHERE) => Self::moving(node),
            "BUSY" | "CLUSTERDOWN" | "LOADING" | "MASTERDOWN" | "MOVED" | "NOREPLICAS"
            | "NOSCRIPT" | "READONLY" => {
                Self::Passing(format!("{node} is not ready: {code} {details}"))
            }
            _ if details.starts_with("max number of clients")
                || details.contains(CLUSTER_IS_DOWN) =>
            {
                Self::Passing(format!("{node} is not ready: {details}"))
            }
            _ => {
                let advice = advice_on_refusal(code, details);
                Self::Lasting(format!("{node} refused a request: {code} {details}; {advice}"))
            }
        }
    }

    /// Whether a script may have made some of its changes before it met this error.
    pub fn cut_a_script_short(error: &ServerError) -> bool {
        error.details().is_some_and(|details| details.contains(KEY_IS_ELSEWHERE))
    }
}

fn advice_on_refusal(code: &str, details: &str) -> &'static str {
    // Inside a script, a lack of rights has no code, and each version has its own words.
    let lacks_rights = ["ACL", "permission", "user executing"].iter().any(|w| details.contains(w));
    if code == "NOPERM" || lacks_rights {
        "give this user the rights `~seenlog:* +@all -@dangerous +info +config|get`"
    } else if code == "WRONGTYPE" {
        WHEN_DAMAGED
    } else if details.contains("cluster support disabled") {
        "this is a single server, so use the scheme redis"
    } else if details.contains("DB index") {
        "name a database that the server has, such as /0"
    } else if details.contains("SELECT is not allowed in cluster mode") {
        IS_A_CLUSTER
    } else if code == "DENIED" {
        "set a password on the server, and put it in SEENLOG_REDIS_PASSWORD"
    } else {
        WHEN_GARBLED
    }
}

/// The error as it would read outside a script.
///
/// Redis 7 appends the script's hash and line. Redis 6.2 puts them first, and calls it all `ERR`:
/// `ERR Error running script (call to f_…): @user_script:1: @user_script: 1: -OOM command not…`.
fn code_and_details(error: &ServerError) -> (&str, &str) {
    let details = error.details().unwrap_or_default();
    let Some((_, line_and_cause)) = details
        .rsplit_once("@user_script:")
        .filter(|_| details.starts_with("Error running script"))
    else {
        return (error.code(), details.split(" script: ").next().unwrap_or_default());
    };
    let cause =
        line_and_cause.split_once(": ").unwrap_or_default().1.trim_start_matches('-').trim_end();
    let is_code = |word: &str| word.bytes().all(|byte| byte.is_ascii_uppercase());
    cause.split_once(' ').filter(|(word, _)| is_code(word)).unwrap_or((error.code(), cause))
}

/// The TLS error behind a failed read or write, if that is what it was.
fn tls_cause(error: &RedisError) -> Option<&rustls::Error> {
    let source = error.source()?;
    let source = match source.downcast_ref::<std::sync::Arc<dyn std::error::Error + Send + Sync>>()
    {
        Some(shared) => shared.downcast_ref::<io::Error>(),
        None => source.downcast_ref::<io::Error>(),
    };
    source?.get_ref()?.downcast_ref()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trouble(line: &str) -> String {
        let node = Node { host: "db".into(), port: 1, announced_name: None };
        match redis::parse_redis_value(format!("-{line}\r\n").as_bytes()).unwrap() {
            redis::Value::ServerError(error) => {
                format!("{:?}", RequestError::of_refusal(&node, &error))
            }
            value => panic!("{value:?}"),
        }
    }

    #[test]
    fn a_lasting_refusal_ends_with_the_step_that_fits_it() {
        for (line, advice) in [
            ("NOPERM this user has no permissions to run the 'evalsha' command", "+config|get`"),
            ("ERR The user executing the script can't run this command", "+config|get`"),
            ("ERR ACL failure in script: No permissions to access a key", "+config|get`"),
            ("WRONGTYPE Operation against a key holding the wrong kind of value", "from a backup"),
            ("ERR This instance has cluster support disabled", "use the scheme redis"),
            ("ERR DB index is out of range", "such as /0"),
            ("ERR SELECT is not allowed in cluster mode", "use the scheme redis+cluster"),
            ("ERR unknown command `SMISMEMBER`", "not of a proxy"),
        ] {
            assert!(trouble(line).ends_with(&format!("{advice}\")")), "{}", trouble(line));
        }
    }

    #[test]
    fn an_error_means_the_same_inside_a_script_of_any_version() {
        let wrapper = "ERR Error running script (call to f_29ea): @user_script:1:";
        for (kind, line) in [
            ("Full", "OOM command not allowed when used memory > 'maxmemory'."),
            ("Full", "MISCONF Errors writing to the AOF file: No space left on device"),
            ("Passing", "READONLY You can't write against a read only replica."),
            ("Passing", "NOREPLICAS Not enough good replicas to write."),
            ("Lasting", "WRONGTYPE Operation against a key holding the wrong kind of value"),
        ] {
            assert!(trouble(line).starts_with(kind), "{line}");
            for wrapped in [
                format!("{line} script: 29ea, on @user_script:1."),
                format!("{wrapper} {line}"),
                format!("{wrapper} @user_script: 1: -{line}  "),
            ] {
                assert_eq!(trouble(&wrapped), trouble(line));
            }
        }
        for (kind, words) in [
            ("Moving", "attempted to access a non local key in a cluster node"),
            ("Passing", "attempted to execute a command while the cluster is down"),
        ] {
            assert!(
                trouble(&format!("{wrapper} @user_script: 1: Lua script {words}"))
                    .starts_with(kind)
            );
            assert!(trouble(&format!("ERR Script {words} script: 29ea")).starts_with(kind));
        }
    }
}
