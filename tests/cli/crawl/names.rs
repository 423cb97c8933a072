//! Names, from a name server of the test's own.

use std::net::UdpSocket;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use super::support::*;

const SERVER_FAILURE: u8 = 2;
const NO_SUCH_NAME: u8 = 3;
const REFUSED: u8 = 5;

/// Knows no address but loopback.
struct NameServer {
    flag: String,
    /// The first label of each query for an IPv4 address.
    asked: Arc<Mutex<Vec<String>>>,
}

impl NameServer {
    /// `answer` gets that label, and gives the lifetime in seconds or else a code of failure.
    fn start(answer: impl Fn(&str) -> Result<u8, u8> + Send + Sync + 'static) -> Self {
        let socket = Arc::new(UdpSocket::bind("127.0.0.1:0").unwrap());
        let server =
            Self { flag: format!("--dns {}", socket.local_addr().unwrap()), asked: Arc::default() };
        let (asked, answer, mut query) = (server.asked.clone(), Arc::new(answer), [0; 512]);
        thread::spawn(move || {
            while let Ok((_, asker)) = socket.recv_from(&mut query) {
                let label = String::from_utf8_lossy(&query[13..][..query[12].into()]).into_owned();
                let end = 12 + query[12..].iter().position(|&byte| byte == 0).unwrap() + 5;
                let is_v4 = query[end - 3] == 1;
                asked.lock().unwrap().extend(is_v4.then(|| label.clone()));
                let (socket, answer) = (socket.clone(), answer.clone());
                thread::spawn(move || {
                    let outcome = answer(&label);
                    let record =
                        |lifetime| [0xC0, 12, 0, 1, 0, 1, 0, 0, 0, lifetime, 0, 4, 127, 0, 0, 1];
                    let record =
                        Vec::from_iter(outcome.ok().filter(|_| is_v4).into_iter().flat_map(record));
                    let (code, count) =
                        (0x80 | outcome.err().unwrap_or(0), !record.is_empty() as u8);
                    let head = [query[0], query[1], 0x81, code, 0, 1, 0, count, 0, 0, 0, 0];
                    socket.send_to(&[&head, &query[12..end], &record].concat(), asker)
                });
            }
        });
        server
    }

    fn count(&self, label: &str) -> usize {
        self.asked.lock().unwrap().iter().filter(|asked| *asked == label).count()
    }

    /// Of the hosts with these labels.
    fn crawl(&self, sandbox: &Sandbox, site: &Site, labels: &str, flags: &str) -> Ran {
        let seed = |label| format!("http://{label}.test:{}/ ", site.address.port());
        let seeds = String::from_iter(labels.split_whitespace().map(seed));
        let mut command = sandbox.command(&format!("crawl s {seeds}{} {flags}", self.flag));
        Ran(command.env("no_proxy", "*").output().unwrap())
    }
}

#[test]
fn answers_and_failures_are_kept_for_their_lifetimes() {
    let names = NameServer::start(|label| match label {
        "lasting" => Ok(255),
        "brief" => Ok(1),
        _ => Err(NO_SUCH_NAME),
    });
    let site = Site::start(|_| links("/a /b"));
    let words = ["6 done", "cannot find gone.test: the DNS has no address", "is down"];
    names.crawl(&Sandbox::new(), &site, "lasting brief gone", "").exits(1, &words);
    assert_eq!([names.count("lasting"), names.count("gone")], [1, 1]);
    assert!(names.count("brief") > 1);
}

#[test]
fn a_slow_name_does_not_bring_its_hosts_next_request_nearer() {
    let names = NameServer::start(|_| {
        thread::sleep(Duration::from_millis(800));
        Ok(255)
    });
    let (site, started) = (Site::start(|_| missing()), Instant::now());
    names.crawl(&Sandbox::new(), &site, "slow", "").exits(0, &["1 done"]);
    assert!(site.requests()[1].time - started >= Duration::from_millis(1800));
}

#[test]
fn a_resolver_with_little_room_fails_no_host() {
    let open = Mutex::new(0);
    let names = NameServer::start(move |_| {
        let change = |step| {
            let mut open = open.lock().unwrap();
            *open += step;
            *open
        };
        let has_room = change(1) <= 40;
        thread::sleep(Duration::from_millis(if has_room { 100 } else { 0 }));
        change(-1);
        if has_room { Ok(255) } else { Err(REFUSED) }
    });
    let (site, labels) = (Site::start(|_| missing()), (0..80).map(|host| format!("h{host} ")));
    let ran = names.crawl(&Sandbox::new(), &site, &String::from_iter(labels), "--delay 0");
    ran.exits(0, &["80 done, 0 failed"]);
}

#[test]
fn one_failure_of_the_resolver_gives_no_host_up() {
    let first = std::sync::OnceLock::new();
    let names = NameServer::start(move |_| {
        let is_over = first.get_or_init(Instant::now).elapsed() > Duration::from_millis(500);
        if is_over { Ok(255) } else { Err(SERVER_FAILURE) }
    });
    names.crawl(&Sandbox::new(), &Site::start(|_| missing()), "a", "").exits(0, &["1 done"]);
}
