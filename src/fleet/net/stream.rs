//! TCP and TLS. The `redis` crate's own connection checks a certificate only for the host that it
//! dials, and a Cluster is dialled by address while its certificates tend to bear names.

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use super::request_error::RequestError;
use crate::fleet::address::{Address, Node, SENTINEL_PASSWORD_VARIABLE, variable};

pub(super) trait Stream: Read + Write + Send {
    fn socket(&self) -> &TcpStream;

    fn set_timeout(&self, timeout: Duration) -> io::Result<()> {
        self.socket().set_read_timeout(Some(timeout))?;
        self.socket().set_write_timeout(Some(timeout))
    }
}

impl Stream for TcpStream {
    fn socket(&self) -> &TcpStream {
        self
    }
}

impl Stream for StreamOwned<ClientConnection, TcpStream> {
    fn socket(&self) -> &TcpStream {
        &self.sock
    }
}

pub(super) struct Dialer {
    pub address: Arc<Address>,
    pub sentinel_password: Option<Vec<u8>>,
    tls_config: OnceLock<Result<Arc<ClientConfig>, RequestError>>,
}

impl Dialer {
    pub fn new(address: Arc<Address>) -> Self {
        let sentinel_password = variable(SENTINEL_PASSWORD_VARIABLE);
        Self { address, sentinel_password, tls_config: OnceLock::new() }
    }

    /// A certificate must bear the name that the user gave, or else either of the node's own.
    pub fn dial(&self, node: &Node, timeout: Duration) -> Result<Box<dyn Stream>, RequestError> {
        if !self.address.tls {
            return Ok(Box::new(
                connect(node, timeout).map_err(|error| RequestError::of_io(node, error))?,
            ));
        }
        match (&self.address.query.tls_name, &node.announced_name) {
            (Some(name), _) => self.dial_tls(node, name, timeout),
            (None, None) => self.dial_tls(node, &node.host, timeout),
            (None, Some(name)) => match self.dial_tls(node, name, timeout) {
                Err(RequestError::Lasting(_)) => self.dial_tls(node, &node.host, timeout),
                outcome => outcome,
            },
        }
    }

    fn dial_tls(
        &self,
        node: &Node,
        name: &str,
        timeout: Duration,
    ) -> Result<Box<dyn Stream>, RequestError> {
        let config = self.tls_config.get_or_init(load_tls_config).clone()?;
        let advice = "give the certificate's name in the address, as `?tls_name=NAME`";
        let name = ServerName::try_from(name.to_owned()).map_err(|_| {
            RequestError::Lasting(format!("no certificate can bear the name {name:?}; {advice}"))
        })?;
        let shake_hands = || {
            let mut session = ClientConnection::new(config, name).map_err(io::Error::other)?;
            let mut socket = connect(node, timeout)?;
            session.complete_io(&mut socket)?;
            Ok(StreamOwned::new(session, socket))
        };
        Ok(Box::new(shake_hands().map_err(|error| RequestError::of_io(node, error))?))
    }
}

fn connect(node: &Node, timeout: Duration) -> io::Result<TcpStream> {
    let mut outcome = Err(io::Error::other("its name has no address"));
    for address in (node.host.as_str(), node.port).to_socket_addrs()? {
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, timeout));
    }
    let socket = outcome?;
    socket.set_nodelay(true)?;
    socket.set_timeout(timeout)?;
    Ok(socket)
}

fn load_tls_config() -> Result<Arc<ClientConfig>, RequestError> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds anywhere")]
    let ring = || Arc::new(rustls::crypto::ring::default_provider());
    let provider = CryptoProvider::get_default().cloned().unwrap_or_else(ring);
    let (found, mut roots) = (rustls_native_certs::load_native_certs(), RootCertStore::empty());
    roots.add_parsable_certificates(found.certs);
    if let Some(error) = found.errors.first().filter(|_| roots.is_empty()) {
        return Err(RequestError::Lasting(format!(
            "cannot read the certificate authorities: {error}; name a file of them in SSL_CERT_FILE"
        )));
    }
    let config =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let advice = "have the program install a rustls provider that offers TLS 1.2 or 1.3";
    let config = config
        .map_err(|error| RequestError::Lasting(format!("cannot set up TLS: {error}; {advice}")))?;
    Ok(Arc::new(config.with_root_certificates(roots).with_no_client_auth()))
}
