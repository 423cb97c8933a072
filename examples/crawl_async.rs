//! A crawler of one site on tokio and reqwest. Kill it at any moment and run it again: it goes on
//! where it was. Start it twice, and the two processes share the work.
//!
//!     cargo run --features async --example crawl_async -- crawl.seen http://localhost:8000/
//!
//! It prints each URL that it has fetched. It does not read robots.txt: aim it at a site of yours.

use std::env;
use std::error::Error;
use std::time::Duration;

use html5gum::{Token, Tokenizer};
use reqwest::{Client, Url};
use seenlog::aio::Store;
use seenlog::{Normalization, Options};
use tokio::task::JoinSet;

pub(crate) const TASKS: usize = 8;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

#[tokio::main]
pub(crate) async fn main() -> Result<()> {
    let [_, path, seed] = &env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: crawl_async STORE URL".into());
    };
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds anywhere")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let client = Client::builder().timeout(Duration::from_secs(60)).build()?;

    let options = Options::new().normalize(Normalization::new()).shared(true);
    let store = Store::open(path, &options).await?;
    // On a resume the seed is seen, so this does nothing.
    store.push(Url::parse(seed)?.as_str()).await?;
    let tasks = JoinSet::from_iter((0..TASKS).map(|_| crawl(store.clone(), client.clone())));
    tasks.join_all().await.into_iter().collect::<seenlog::Result<()>>()?;
    Ok(store.close().await?)
}

/// Works until nothing is pending or leased.
async fn crawl(store: Store, client: Client) -> seenlog::Result<()> {
    while let Some(lease) = store.lease_blocking().await? {
        let url = lease.url_text().into_owned();
        match fetch_links(&client, &url).await {
            Ok(links) => {
                // Deliver first, complete afterwards: a crash in between only repeats the page.
                println!("{url}");
                store.complete(lease, &links).await?;
            }
            Err(error) => _ = store.fail(lease, &error.to_string()).await?,
        }
    }
    Ok(())
}

async fn fetch_links(client: &Client, url: &str) -> Result<Vec<String>> {
    let response = client.get(url).send().await?.error_for_status()?;
    let (site, page) = (Url::parse(url)?.origin(), response.url().clone());
    let html = response.bytes().await?;
    let link = |token| match token {
        Ok(Token::StartTag(tag)) if tag.name == b"a" => {
            page.join(&String::from_utf8_lossy(tag.attributes.get(&b"href"[..])?)).ok()
        }
        _ => None,
    };
    let links = Tokenizer::new(&html[..]).filter_map(link);
    Ok(links.filter(|link| link.origin() == site).map(Into::into).collect())
}
