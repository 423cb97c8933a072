//! `seenlog get`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use bstr::ByteSlice;

use crate::cli::store_args::{self, Keys, ReadArgs};
use crate::cli::term::{Failure, Outcome, Output, message};
use crate::crawl::{self, SavedPage};
use crate::{Store, UrlState};

const AFTER_HELP: &str = "\
It prints the body that `crawl --warc` saved last, decompressed and otherwise as the server sent it.
On a terminal, control characters are escaped. It works beside a live writer, and changes nothing.

Examples:
  seenlog get crawl.seen https://example.com/
  seenlog get crawl.seen https://example.com/logo.png --warc /backup/pages > logo.png";

/// Print a page from a crawl's archive
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    #[command(flatten)]
    store: ReadArgs,

    /// The page
    url: String,

    /// The folder that has the WARC files now [default: where the crawl saved them]
    #[arg(long, value_name = "DIR")]
    warc: Option<PathBuf>,
}

impl Args {
    fn read(&self, store: &Store) -> Outcome<SavedPage> {
        let url = self.url.trim();
        if let Some(page) = crawl::saved_page(store, url, self.warc.as_deref())? {
            return Ok(page);
        }
        let cause = match store.status(url)?.state {
            UrlState::New => "the crawl has not met it: `seenlog list` shows what it has".into(),
            state => format!("it is {state}: `seenlog explain` says more"),
        };
        Err(Failure::Failed(format!("the archive does not have {url}; {cause}")))
    }
}

pub fn run(args: Args) -> Outcome {
    let store = args.store.open(Keys::FromLines)?;
    let page = args.read(&store);
    let SavedPage { status, location, content, is_truncated, .. } = store_args::close(store, page)?;
    match location {
        Some(target) => message::say(format_args!("seenlog: note: it redirects to {target}")),
        None if status >= 300 => {
            message::say(format_args!("seenlog: note: its status is {status}"))
        }
        None => {}
    }
    if is_truncated {
        message::say("seenlog: note: it was cut off at --max-size");
    }
    if !io::stdout().is_terminal() {
        return Output::verbatim(&content);
    }
    let mut output = Output::stdout()?;
    content.lines().try_for_each(|line| output.line(&line.replace("\t", "    ")))?;
    output.flush()
}
