//! What the history adds to a server's memory, for a URL in each state.

use seenlog::{Completion, Options, Push};

use crate::server::Server;
use crate::{IN_MEMORY, lease, open, push, url};

const LINKS_A_PAGE: u64 = 20;
const RESULT: [u8; 40] = [b'r'; 40];

/// The links of a page are on its host, and share nothing with it but that and a folder.
pub fn memory(urls: u64) {
    println!("server memory for each of {urls} links of {} bytes", url(0, 0).len());
    for keeps_history in [true, false] {
        let [pending, done] = weigh(urls, keeps_history, true);
        let [refused, _] = weigh(urls, keeps_history, false);
        println!(
            "  history {keeps_history:<5}  pending {pending:>5.1} B  done {done:>5.1} B  \
             refused {refused:>5.1} B"
        );
    }
}

/// The bytes for each link once it is pushed or refused, and once it is done too.
fn weigh(urls: u64, keeps_history: bool, are_followed: bool) -> [f64; 2] {
    let server = Server::start(&IN_MEMORY);
    let options = Options::new().capacity(2 * urls).history(keeps_history);
    let (fleet, pages) = (open(&server.address(), options), urls / LINKS_A_PAGE);
    let seed = |page: u64| url(page / 50, page).replace("articles/0", "articles/9");
    push(&fleet, (0..pages).map(seed));
    let visit_seeds = |links_a_page: u64| {
        for (page, lease) in (0..).zip(lease(&fleet, pages as usize)) {
            let link = |link| url(page / 50, page * LINKS_A_PAGE + link);
            let links = Vec::from_iter((0..links_a_page).map(link));
            let done = match are_followed {
                true => Completion::new().links(&links),
                false => Completion::new().refused(&links, "scope"),
            };
            fleet.complete_with(lease, done).unwrap();
        }
    };
    // The seeds are done both before and after, so that they weigh the same.
    visit_seeds(0);
    let before = server.used_memory_bytes();
    let growth = || server.used_memory_bytes().saturating_sub(before) as f64 / urls as f64;
    let again = Vec::from_iter((0..pages).map(seed));
    fleet.push_many(&Vec::from_iter(again.iter().map(|url| Push::new(url).force(true)))).unwrap();
    visit_seeds(LINKS_A_PAGE);
    let met = growth();

    while let leases = lease(&fleet, 500)
        && !leases.is_empty()
    {
        let done = leases.into_iter().map(|lease| (lease, Completion::new().result(&RESULT)));
        fleet.complete_all(done.collect()).unwrap();
    }
    [met, growth()]
}
