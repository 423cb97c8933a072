//! One connection to one server.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use redis::{Cmd, Parser, Value};

use super::request_error::{IS_A_SENTINEL, RequestError};
use super::stream::{Dialer, Stream};
use crate::fleet::address::{Node, SENTINEL_PASSWORD_VARIABLE};
use crate::fleet::scripts;

/// For what takes a live server no time. A hung one still accepts connections, so this is what
/// each retry costs until its successor is known.
pub(super) const GREETING_TIMEOUT: Duration = Duration::from_secs(3);
pub(super) const REPLY_TIMEOUT: Duration = Duration::from_secs(10);
const TRUSTED_WHILE_IDLE: Duration = Duration::from_millis(500);

pub(super) struct Connection {
    pub node: Node,
    /// When the server's settings were last found fit.
    pub checked_at: Option<Instant>,
    stream: Box<dyn Stream>,
    parser: Parser,
    timeout: Duration,
    last_reply: Instant,
}

impl Connection {
    /// A link that is logged in, on the right database, and whose server knows the scripts.
    pub fn to_server(dialer: &Dialer, node: &Node) -> Result<Self, RequestError> {
        let (mut link, address) = (Self::dial(dialer, node)?, &dialer.address);
        if let Some(password) = &address.password {
            let advice = "; correct them in the address, or in SEENLOG_REDIS_PASSWORD";
            link.log_in(address.user.as_deref(), password, advice)?;
        }
        // Before a login, a server hangs up on anything as long as a script.
        link.ask(&redis::cmd("PING"))?;
        if let Some(service) = &address.service
            && link.describes_itself("role")? != "master"
        {
            return Err(RequestError::Passing(format!("{node} is not the primary of {service:?}")));
        }
        if address.db != 0 {
            link.ask(redis::cmd("SELECT").arg(address.db))?;
        }
        link.load_scripts()?;
        Ok(link)
    }

    /// A Sentinel that wants a password gets its own, or else the servers' login.
    pub fn to_sentinel(dialer: &Dialer, node: &Node) -> Result<Self, RequestError> {
        let (mut link, address) = (Self::dial(dialer, node)?, &dialer.address);
        link.send(&redis::cmd("PING").get_packed_command())?;
        if matches!(link.receive()?, Value::ServerError(error) if error.code() == "NOAUTH") {
            let advice = format!("; put the Sentinels' password in {SENTINEL_PASSWORD_VARIABLE}");
            match (&dialer.sentinel_password, &address.password) {
                (Some(password), _) => link.log_in(None, password, &advice)?,
                (None, Some(password)) => {
                    link.log_in(address.user.as_deref(), password, &advice)?
                }
                (None, None) => {
                    return Err(RequestError::Lasting(format!(
                        "{node} requires authentication{advice}"
                    )));
                }
            }
        }
        if link.describes_itself("mode")? != "sentinel" {
            let advice = "name the Sentinels, whose usual port is 26379, or use the scheme redis";
            return Err(RequestError::Lasting(format!("{node} is not a Sentinel: {advice}")));
        }
        Ok(link)
    }

    fn dial(dialer: &Dialer, node: &Node) -> Result<Self, RequestError> {
        let (node, timeout, parser) = (node.clone(), GREETING_TIMEOUT, Parser::new());
        let stream = dialer.dial(&node, timeout)?;
        Ok(Self { node, checked_at: None, stream, parser, timeout, last_reply: Instant::now() })
    }

    fn log_in(
        &mut self,
        user: Option<&[u8]>,
        password: &[u8],
        advice: &str,
    ) -> Result<(), RequestError> {
        self.send(&redis::cmd("AUTH").arg(user).arg(password).get_packed_command())?;
        let Value::ServerError(error) = self.receive()? else { return Ok(()) };
        // The server's own words may quote the password, so none of them is passed on.
        let node = &self.node;
        Err(match RequestError::of_refusal(node, &error) {
            RequestError::Passing(_) => {
                RequestError::Passing(format!("{node} takes no logins at present"))
            }
            _ => RequestError::Lasting(format!(
                "authentication failed: {node} does not accept the user and password{advice}"
            )),
        })
    }

    /// A field of the reply to `HELLO`, which every user may send, unlike `ROLE` and `INFO`.
    fn describes_itself(&mut self, field: &str) -> Result<String, RequestError> {
        let reply = self.ask(redis::cmd("HELLO").arg(2))?;
        let mut fields: HashMap<String, Value> = redis::from_redis_value(reply).unwrap_or_default();
        Ok(fields
            .remove(field)
            .and_then(|value| redis::from_redis_value(value).ok())
            .unwrap_or_default())
    }

    fn load_scripts(&mut self) -> Result<(), RequestError> {
        for script in scripts::ALL {
            self.send(&redis::cmd("SCRIPT").arg("LOAD").arg(script.source).get_packed_command())?;
        }
        let replies: Result<Vec<_>, _> = scripts::ALL.iter().map(|_| self.receive()).collect();
        match replies?.iter().find(|reply| matches!(reply, Value::ServerError(_))) {
            Some(_) if self.describes_itself("mode").is_ok_and(|mode| mode == "sentinel") => {
                Err(RequestError::Lasting(IS_A_SENTINEL.to_owned()))
            }
            Some(Value::ServerError(error)) => Err(RequestError::of_refusal(&self.node, error)),
            _ => Ok(()),
        }
    }

    /// Whether an idle connection can take a request.
    ///
    /// A request sent down one that the server has closed would count as a lost reply, and its keys
    /// as new.
    pub fn is_alive(&mut self) -> bool {
        self.last_reply.elapsed() < TRUSTED_WHILE_IDLE || {
            self.set_timeout(GREETING_TIMEOUT);
            self.ask(&redis::cmd("PING")).is_ok()
        }
    }

    pub fn set_timeout(&mut self, timeout: Duration) {
        // A socket that refuses this is broken, and the next read or write says how.
        if timeout != self.timeout && self.stream.set_timeout(timeout).is_ok() {
            self.timeout = timeout;
        }
    }

    pub fn ask(&mut self, command: &Cmd) -> Result<Value, RequestError> {
        self.send(&command.get_packed_command())?;
        match self.receive()? {
            Value::ServerError(error) => Err(RequestError::of_refusal(&self.node, &error)),
            value => Ok(value),
        }
    }

    pub fn send(&mut self, packed: &[u8]) -> Result<(), RequestError> {
        let sent = self.stream.write_all(packed).and_then(|()| self.stream.flush());
        sent.map_err(|error| RequestError::of_io(&self.node, error))
    }

    /// The next reply, which may be a refusal. After an error the link is of no more use.
    pub fn receive(&mut self) -> Result<Value, RequestError> {
        let reply = self.parser.parse_value(&mut self.stream);
        self.last_reply = Instant::now();
        reply.map_err(|error| RequestError::of_connection(&self.node, &error))
    }
}
