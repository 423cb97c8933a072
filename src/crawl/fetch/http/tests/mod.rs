//! The client against servers on loopback. Every name leads there, whatever the environment says.

mod connections;
mod proxies;
mod responses;
#[cfg(feature = "server-tests")]
mod secure;

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{IpAddr, Ipv4Addr, TcpListener, TcpStream};
use std::sync::{Arc, LazyLock};
use std::thread;
use std::time::Duration;

use http::HeaderMap;
use parking_lot::Mutex;
use tokio::runtime::Runtime;

use super::error::SetupError;
use super::*;

const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

fn settings() -> Settings {
    Settings {
        timeout: Duration::from_secs(60),
        user_agent: "test/1".into(),
        ca_certs: Vec::new(),
        resolve: vec![("*".into(), Ipv4Addr::LOCALHOST.into())],
        dns: None,
        cached_names: 100,
        requests: 8,
        max_idle: 8,
    }
}

fn client_in(settings: &Settings, variables: &[(&str, &str)]) -> Result<Client, SetupError> {
    Client::with_environment(settings, |wanted| {
        variables.iter().find(|(name, _)| *name == wanted).map(|(_, value)| value.into())
    })
}

fn client(settings: Settings) -> Client {
    client_in(&settings, &[]).unwrap()
}

const LOOPBACK: [IpAddr; 3] = [
    IpAddr::V4(std::net::Ipv4Addr::LOCALHOST),
    IpAddr::V4(std::net::Ipv4Addr::new(127, 0, 0, 2)),
    IpAddr::V6(std::net::Ipv6Addr::LOCALHOST),
];

fn get_with(
    client: &Client,
    url: &str,
    allows: &[IpAddr],
    max_size: usize,
) -> Result<Response, FetchError> {
    let (url, headers, allowed_private) = (url.parse().unwrap(), HeaderMap::new(), allows.into());
    RUNTIME.block_on(async {
        let (found, body) = (client.resolve(&url).await?, Default::default());
        let watching = async {
            client.load.watch().await;
            unreachable!()
        };
        let request = Get { url, headers, found, allowed_private, max_size, body };
        futures_lite::future::or(watching, client.get(request)).await
    })
}

fn get_if(client: &Client, url: &str, allows: &[IpAddr]) -> Result<Response, FetchError> {
    get_with(client, url, allows, usize::MAX)
}

fn get_up_to(client: &Client, url: &str, max_size: usize) -> Result<Response, FetchError> {
    get_with(client, url, &LOOPBACK, max_size)
}

fn get(client: &Client, url: &str) -> Result<Response, FetchError> {
    get_if(client, url, &LOOPBACK)
}

#[track_caller]
fn failure(client: &Client, url: &str) -> FetchError {
    get(client, url).err().expect("it should fail")
}

fn closed_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

struct Server {
    port: u16,
    /// The head of each request, with the number of its connection.
    log: Arc<Mutex<Vec<(usize, String)>>>,
}

/// The server's end of a connection.
struct Peer<S = TcpStream> {
    stream: BufReader<S>,
    number: usize,
    log: Arc<Mutex<Vec<(usize, String)>>>,
}

impl Server {
    fn start(serve: impl Fn(Peer) -> io::Result<()> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), log: Arc::default() };
        let (log, serve) = (server.log.clone(), Arc::new(serve));
        thread::spawn(move || {
            for (number, stream) in listener.incoming().flatten().enumerate() {
                let peer = Peer { stream: BufReader::new(stream), number, log: log.clone() };
                let serve = serve.clone();
                thread::spawn(move || serve(peer));
            }
        });
        server
    }

    /// Answers once on each connection, and closes it.
    fn closing(reply: impl Into<Vec<u8>>) -> Self {
        let reply = reply.into();
        Self::start(move |mut peer| peer.answer(&reply))
    }

    fn keeping(reply: &'static str) -> Self {
        Self::start(move |mut peer| {
            loop {
                peer.answer(reply)?;
            }
        })
    }

    fn url(&self) -> String {
        format!("http://a.test:{}/", self.port)
    }

    fn heads(&self) -> Vec<String> {
        self.log.lock().iter().map(|(_, head)| head.clone()).collect()
    }

    fn connections(&self) -> Vec<usize> {
        self.log.lock().iter().map(|(number, _)| *number).collect()
    }
}

impl<S: Read + Write> Peer<S> {
    /// Waits for a request, and sends `reply`.
    fn answer(&mut self, reply: impl AsRef<[u8]>) -> io::Result<()> {
        let mut head = String::new();
        while self.stream.read_line(&mut head)? > 2 {}
        if head.is_empty() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.log.lock().push((self.number, head));
        self.stream.get_mut().write_all(reply.as_ref())?;
        self.stream.get_mut().flush()
    }
}
