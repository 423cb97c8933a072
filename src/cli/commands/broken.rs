//! `seenlog broken`.

use crate::cli::store_args::{self, Keys, ReadArgs};
use crate::cli::term::units::show_count_of;
use crate::cli::term::{Outcome, Output, message};
use crate::crawl::{self, BrokenLink};
use crate::model::hide_url_passwords;

const AFTER_HELP: &str = "\
A link is broken if it, or the end of its redirects, has a status of 400 or more, or no answer.
`crawl --check-links` asks for the links that leave the scope too, and keeps every page's links.
It works beside a live writer, and changes nothing.

Examples:
  seenlog crawl site.seen https://example.com/ --check-links --output pages.jsonl
  seenlog broken site.seen
  seenlog broken site.seen --json | jq -r '.pages[]' | sort -u";

/// Print a crawl's broken links, each with the pages that hold it
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    #[command(flatten)]
    store: ReadArgs,

    /// Print a JSON object for each link, with its url, status, error, redirects_to and pages
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Outcome {
    let store = args.store.open(Keys::Any)?;
    let report = crawl::broken_links(&store);
    let (report, mut output) = (store_args::close(store, report)?, Output::stdout()?);
    for link in &report.links {
        if args.json {
            let line = serde_json::to_vec(link).expect("a link has only names as keys");
            output.line(&hide_url_passwords(&line))?;
            continue;
        }
        let pages = link.pages.iter().map(|page| format!("    in {page}"));
        for line in [describe(link)].into_iter().chain(pages) {
            output.line(message::escape(line.as_bytes()).as_bytes())?;
        }
    }
    output.flush()?;

    message::say(show_count_of(report.links.len() as u64, "broken link", "broken links"));
    if !report.has_every_page {
        message::say(
            "seenlog: note: not all pages' links were kept, so a link may show only the first page \
             that led to it: crawl with --check-links from the start",
        );
    }
    if report.unasked > 0 {
        let pending = show_count_of(report.unasked, "URL is", "URLs are");
        message::say(format_args!("seenlog: note: {pending} still pending: resume the crawl"));
    }
    Ok(())
}

fn describe(BrokenLink { url, status, error, redirects_to, .. }: &BrokenLink) -> String {
    let cause = error.clone().or(status.map(|status| format!("HTTP status {status}")));
    let way = redirects_to.as_ref().map(|end| format!(" redirects to {end}"));
    format!("{url}{}: {}", way.unwrap_or_default(), cause.unwrap_or_default())
}
