//! A generated site on loopback that counts its requests. It needs only the standard library, so
//! that other tests can include it.
//!
//! The pages form a tree, and every other link leads to an ancestor. So one path alone leads to
//! each page, and a crawler that loses any link misses a page.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Duration;

pub const PAGES: usize = 2000;
const CHILDREN: usize = 3;

pub struct Site {
    address: SocketAddr,
    shared: Arc<(Mutex<Log>, Condvar)>,
}

struct Log {
    requests: Vec<usize>,
    /// How many requests are served in all before the site stalls.
    allowance: usize,
}

impl Site {
    /// Serves until the process ends.
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let log = Log { requests: Vec::new(), allowance: usize::MAX };
        let (address, shared) = (listener.local_addr().unwrap(), (Mutex::new(log), Condvar::new()));
        let site = Self { address, shared: Arc::new(shared) };
        let server = Self { address, shared: site.shared.clone() };
        // An error is a client that was killed.
        thread::spawn(move || listener.incoming().flatten().for_each(|c| _ = server.serve(c)));
        site
    }

    pub fn url(&self, page: usize) -> String {
        format!("http://{}/page/{page}", self.address)
    }

    /// Stalls after this many requests in all, so that a crawl cannot run away from its test.
    pub fn allow(&self, requests: usize) {
        self.shared.0.lock().unwrap().allowance = requests;
        self.shared.1.notify_all();
    }

    pub fn wait_for_requests(&self, count: usize) {
        let (log, changed) = &*self.shared;
        let is_short = |log: &mut Log| log.requests.len() < count;
        let waited =
            changed.wait_timeout_while(log.lock().unwrap(), Duration::from_secs(180), is_short);
        assert!(!waited.unwrap().1.timed_out(), "the crawl stopped short of {count} requests");
    }

    /// The page of each request that has been sent, in order.
    pub fn requests(&self) -> Vec<usize> {
        self.allow(usize::MAX);
        // Connections are served in turn, so this one is answered after all those before it.
        fetch_links(&self.url(PAGES)).unwrap_err();
        self.shared.0.lock().unwrap().requests.clone()
    }

    fn serve(&self, mut client: TcpStream) -> io::Result<()> {
        let mut head = String::new();
        let mut reader = BufReader::new(&client);
        while reader.read_line(&mut head)? > 2 {}
        let page =
            head.split(' ').nth(1).and_then(|path| path.strip_prefix("/page/")?.parse().ok());
        let Some(page) = page.filter(|&page| page < PAGES) else {
            return client.write_all(b"HTTP/1.1 404 Not Found\r\nConnection: close\r\n\r\n");
        };

        let (log, changed) = &*self.shared;
        let is_stalled = |log: &mut Log| log.requests.len() >= log.allowance;
        changed.wait_while(log.lock().unwrap(), is_stalled).unwrap().requests.push(page);
        changed.notify_all();

        let children = (1..=CHILDREN).map(|n| page * CHILDREN + n).filter(|&child| child < PAGES);
        let links = children.chain([page.saturating_sub(1) / CHILDREN, 0]);
        let body: String =
            links.map(|to| format!("<p><a href=\"/page/{to}\">{to}</a>\n")).collect();
        let head = "HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nConnection: close";
        client
            .write_all(format!("{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).as_bytes())
    }
}

/// Fetches a page of a [`Site`], and returns the URLs that it links to.
pub fn fetch_links(url: &str) -> io::Result<Vec<String>> {
    let parts = url.strip_prefix("http://").and_then(|rest| rest.split_once('/'));
    let (host, path) = parts.ok_or(io::ErrorKind::InvalidInput)?;
    let mut server = TcpStream::connect(host)?;
    server.write_all(format!("GET /{path} HTTP/1.1\r\nHost: {host}\r\n\r\n").as_bytes())?;
    let mut response = String::new();
    server.read_to_string(&mut response)?;
    if !response.starts_with("HTTP/1.1 200") {
        return Err(io::ErrorKind::NotFound.into());
    }
    // Only the targets of links are in quotes.
    Ok(response.split('"').skip(1).step_by(2).map(|path| format!("http://{host}{path}")).collect())
}
