//! A web server on loopback, which answers as a test says and remembers what it was asked.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Instant;

#[derive(Clone)]
pub struct Request {
    pub path: String,
    /// In lower case.
    pub head: String,
    pub time: Instant,
}

pub type Reply = Box<dyn Read>;

pub struct Site {
    pub address: SocketAddr,
    log: Arc<Mutex<Vec<Request>>>,
}

impl Site {
    pub fn start(answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::start_at("127.0.0.1", |connection| connection, answer)
    }

    /// Serves until the process ends, on any port unless the address has one.
    pub fn start_at<Stream: Read + Write + Send + 'static>(
        address: &str,
        wrap: impl Fn(std::net::TcpStream) -> Stream + Send + 'static,
        answer: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let listener =
            TcpListener::bind(address).or_else(|_| TcpListener::bind((address, 0))).unwrap();
        let site = Self { address: listener.local_addr().unwrap(), log: Arc::default() };
        let (log, answer) = (site.log.clone(), Arc::new(answer));
        thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                let _ = connection.set_nodelay(true);
                let (stream, log, answer) = (wrap(connection), log.clone(), answer.clone());
                // An error is a client that has gone.
                thread::spawn(move || serve(stream, &log, &*answer));
            }
        });
        site
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.log.lock().unwrap().clone()
    }

    pub fn count(&self) -> usize {
        self.log.lock().unwrap().len()
    }

    /// The paths that were asked for, in order.
    pub fn paths(&self) -> String {
        Vec::from_iter(self.requests().into_iter().map(|request| request.path)).join(" ")
    }
}

fn serve(
    stream: impl Read + Write,
    log: &Mutex<Vec<Request>>,
    answer: &dyn Fn(&Request) -> Reply,
) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let mut head = String::new();
        while stream.read_line(&mut head)? > 2 {}
        let Some(path) = head.split(' ').nth(1) else { return Ok(()) };
        let request =
            Request { path: path.into(), head: head.to_lowercase(), time: Instant::now() };
        log.lock().unwrap().push(request.clone());
        io::copy(&mut answer(&request), stream.get_mut())?;
        stream.get_mut().flush()?;
    }
}

pub fn raw(bytes: impl Into<Vec<u8>>) -> Reply {
    Box::new(io::Cursor::new(bytes.into()))
}

pub fn reply(status: u16, headers: &[&str], body: impl AsRef<[u8]>) -> Reply {
    let (headers, body) =
        (String::from_iter(headers.iter().map(|line| format!("{line}\r\n"))), body.as_ref());
    let head =
        format!("HTTP/1.1 {status} Some Words\r\n{headers}Content-Length: {}\r\n\r\n", body.len());
    raw([head.as_bytes(), body].concat())
}

pub fn html(body: impl AsRef<[u8]>) -> Reply {
    reply(200, &["Content-Type: text/html"], body)
}

/// A page with a link to each of these references, which are parted by blanks.
pub fn links(references: &str) -> Reply {
    html(String::from_iter(references.split_whitespace().map(|to| format!("<a href='{to}'>"))))
}

pub fn redirect(to: &str) -> Reply {
    reply(302, &[&format!("Location: {to}")], "")
}

pub fn missing() -> Reply {
    reply(404, &[], "")
}

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}
