//! A multi-threaded crawler of one site. Kill it at any moment and run it again: it goes on where
//! it was, and fetches again only the pages that were in flight.
//!
//!     cargo run --example crawl -- crawl.seen http://localhost:8000/
//!
//! The store may be a folder, which other processes can share, or a fleet's address.
//!
//! It prints each URL that it has fetched. It does not read robots.txt: aim it at a site of yours.

use std::error::Error;
use std::time::Duration;
use std::{env, thread};

use html5gum::{Token, Tokenizer};
use reqwest::Url;
use reqwest::blocking::Client;
use reqwest::redirect::Policy;
use seenlog::{Lease, Normalization, Options, Stats, Store};

pub(crate) const THREADS: usize = 4;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

enum Answer {
    Links(Vec<String>),
    ComeBackIn(Duration),
}

pub(crate) fn main() -> Result<()> {
    let [_, path, seed] = &env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: crawl STORE URL".into());
    };
    let seed = Url::parse(seed)?;
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds anywhere")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let client = Client::builder().redirect(Policy::none()).build()?;

    let store = Options::new().normalize(Normalization::new()).shared(true).open(path)?;
    // On a resume the seed is seen, so this does nothing.
    store.push(String::from(seed))?;
    thread::scope(|scope| {
        let workers = [(); THREADS].map(|()| scope.spawn(|| crawl(&store, &client)));
        workers.into_iter().try_for_each(|worker| worker.join().expect("a worker panicked"))
    })?;

    let Stats { failed, pending, .. } = store.stats()?;
    store.close()?;
    match (failed, pending) {
        (0, 0) => Ok(()),
        (0, _) => Err(format!("{pending} pending: see `seenlog hosts {path}`").into()),
        _ => Err(format!("{failed} failed: see `seenlog failed {path} --json`").into()),
    }
}

/// Works until nothing is pending or leased.
fn crawl(store: &Store, client: &Client) -> seenlog::Result<()> {
    while let Some(lease) = store.lease_blocking()? {
        match fetch(client, &lease) {
            Ok(Answer::Links(links)) => {
                // Deliver first, complete afterwards: a crash in between only repeats the page.
                println!("{}", lease.url_text());
                store.complete(lease, &links)?;
            }
            Ok(Answer::ComeBackIn(delay)) => _ = store.throttle(lease, delay)?,
            Err(error) => _ = store.fail(lease, &error.to_string())?,
        }
    }
    Ok(())
}

fn fetch(client: &Client, lease: &Lease) -> Result<Answer> {
    let page = Url::parse(&lease.url_text())?;
    let response = client.get(page.clone()).send()?;
    let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
    let targets = match response.status().as_u16() {
        200..300 if header("content-type").is_some_and(|kind| kind.starts_with("text/html")) => {
            hrefs(&response.bytes()?)
        }
        200..300 => Vec::new(),
        // A redirect is a link, so that its target is fetched only once too.
        300..400 => header("location").map(str::to_owned).into_iter().collect(),
        429 => {
            let seconds = header("retry-after").and_then(|text| text.parse().ok()).unwrap_or(60);
            return Ok(Answer::ComeBackIn(
                Duration::from_secs(seconds).max(Duration::from_secs(1)),
            ));
        }
        status => return Err(format!("HTTP status {status}").into()),
    };
    let links = targets.iter().filter_map(|target| page.join(target).ok());
    Ok(Answer::Links(links.filter(|link| link.origin() == page.origin()).map(Into::into).collect()))
}

fn hrefs(html: &[u8]) -> Vec<String> {
    let href = |token| match token {
        Ok(Token::StartTag(tag)) if tag.name == b"a" => {
            tag.attributes.get(&b"href"[..]).map(|href| String::from_utf8_lossy(href).into_owned())
        }
        _ => None,
    };
    Tokenizer::new(html).filter_map(href).collect()
}
