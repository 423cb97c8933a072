//! Crawls the site of each seed in a file, all at once, with a second between a site's requests.

use spider::website::Website;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let seeds = std::fs::read_to_string(std::env::args().nth(1).ok_or("name a file of seeds")?)?;
    let mut crawls = tokio::task::JoinSet::new();
    // One client for all, or each site would load the system's certificates.
    let client = spider::Client::builder().no_proxy().build()?;
    for seed in seeds.lines() {
        let mut site = Website::new(seed);
        site.with_respect_robots_txt(true).with_delay(1000).with_no_control_thread(true);
        site.set_http_client(client.clone());
        crawls.spawn(async move { site.crawl().await });
    }
    crawls.join_all().await;
    Ok(())
}
