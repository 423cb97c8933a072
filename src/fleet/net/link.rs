//! One connection to one server.

use std::time::{Duration, Instant};

use redis::io::tcp::TcpSettings;
use redis::{Cmd, ConnectionAddr, IntoConnectionInfo, RedisConnectionInfo, RedisResult, Value};

use super::trouble::Trouble;
use crate::fleet::address::{Address, Node};
use crate::fleet::scripts;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const REPLY_TIMEOUT: Duration = Duration::from_secs(10);
const TRUSTED_WHILE_IDLE: Duration = Duration::from_millis(500);

/// A connection that is logged in, on the right database, and whose server knows the scripts.
pub(super) struct Link {
    pub node: Node,
    connection: redis::Connection,
    last_reply: Instant,
}

impl Link {
    pub fn open(address: &Address, node: &Node) -> Result<Self, Trouble> {
        let connection =
            connect(address, node).map_err(|error| Trouble::of_connection(node, &error))?;
        let mut link = Self { node: node.clone(), connection, last_reply: Instant::now() };
        if let Some(password) = &address.password {
            link.log_in(address.user.as_deref(), password)?;
        }
        // Before a login, a server hangs up on anything as long as a script.
        link.ask(&redis::cmd("PING"))?;
        if address.db != 0 {
            link.ask(redis::cmd("SELECT").arg(address.db))?;
        }
        for script in scripts::ALL {
            link.send(&redis::cmd("SCRIPT").arg("LOAD").arg(script.source).get_packed_command())?;
        }
        for _ in scripts::ALL {
            link.receive_accepted()?;
        }
        Ok(link)
    }

    fn log_in(&mut self, user: Option<&[u8]>, password: &[u8]) -> Result<(), Trouble> {
        self.send(&redis::cmd("AUTH").arg(user).arg(password).get_packed_command())?;
        let Value::ServerError(error) = self.receive()? else { return Ok(()) };
        // The server's own words may quote the password, so none of them is passed on.
        let node = &self.node;
        Err(match Trouble::of_refusal(node, &error) {
            Trouble::Passing(_) => Trouble::Passing(format!("{node} takes no logins at present")),
            _ => Trouble::Lasting(format!(
                "authentication failed: {node} does not accept the user and password"
            )),
        })
    }

    /// Whether an idle connection can take a request.
    ///
    /// A request sent down one that the server has closed would count as a lost reply, and its keys
    /// as new.
    pub fn is_alive(&mut self) -> bool {
        self.last_reply.elapsed() < TRUSTED_WHILE_IDLE || self.ask(&redis::cmd("PING")).is_ok()
    }

    pub fn ask(&mut self, command: &Cmd) -> Result<Value, Trouble> {
        self.send(&command.get_packed_command())?;
        self.receive_accepted()
    }

    pub fn send(&mut self, packed: &[u8]) -> Result<(), Trouble> {
        let sent = self.connection.send_packed_command(packed);
        sent.map_err(|error| Trouble::of_connection(&self.node, &error))
    }

    /// The next reply, which may be a refusal. After an error the link is of no more use.
    pub fn receive(&mut self) -> Result<Value, Trouble> {
        let reply = self.connection.recv_response();
        self.last_reply = Instant::now();
        reply.map_err(|error| Trouble::of_connection(&self.node, &error))
    }

    fn receive_accepted(&mut self) -> Result<Value, Trouble> {
        match self.receive()? {
            Value::ServerError(error) => Err(Trouble::of_refusal(&self.node, &error)),
            value => Ok(value),
        }
    }
}

fn connect(address: &Address, node: &Node) -> RedisResult<redis::Connection> {
    let (host, port) = (node.host.clone(), node.port);
    let target = if address.tls {
        // This fails only if the application has chosen a provider, and that one will do.
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds anywhere")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None }
    } else {
        ConnectionAddr::Tcp(host, port)
    };
    let info = target
        .into_connection_info()?
        .set_tcp_settings(TcpSettings::default().set_nodelay(true))
        .set_redis_settings(RedisConnectionInfo::default().set_skip_set_lib_name());
    let connection = redis::Client::open(info)?.get_connection_with_timeout(CONNECT_TIMEOUT)?;
    connection.set_read_timeout(Some(REPLY_TIMEOUT))?;
    connection.set_write_timeout(Some(REPLY_TIMEOUT))?;
    Ok(connection)
}
