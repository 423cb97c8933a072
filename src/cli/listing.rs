//! What `pending` and `failed` share: entries, printed one a line.

use std::borrow::Cow;

use bstr::ByteSlice;
use serde_json::json;

use super::store_args::{self, Keys, ReadArgs};
use super::term::units::{show_exact_time, show_hex};
use super::term::{Outcome, Output};
use crate::{Entries, Entry, Result, Store};

type Show = fn(&[u8]) -> Cow<'_, [u8]>;

#[derive(clap::Args)]
pub struct ListArgs {
    #[command(flatten)]
    store: ReadArgs,

    /// Print a JSON object a line, with the priority, the depth, the attempts and the reason of the last failure
    #[arg(long)]
    json: bool,
}

impl ListArgs {
    /// `show` makes what is printed of each line.
    pub fn print(&self, list: fn(&Store) -> Result<Entries>, show: Show) -> Outcome {
        let store = self.store.open(Keys::Any)?;
        let outcome = list(&store).map_err(Into::into).and_then(|all| self.print_each(all, show));
        store_args::close(store, outcome)
    }

    fn print_each(&self, entries: Entries, show: Show) -> Outcome {
        let mut output = Output::stdout()?;
        for entry in entries {
            match entry {
                Ok(entry) if self.json => {
                    output.line(&show(to_json(&entry).to_string().as_bytes()))?
                }
                Ok(entry) => output.line(&show(&url_line(&entry)))?,
                Err(error) => return output.flush().and(Err(error.into())),
            }
        }
        output.flush()
    }
}

/// The library takes any bytes as a URL, and a line feed would make two of one.
pub fn url_line(entry: &Entry) -> Vec<u8> {
    entry.url().replace("\n", "%0A")
}

fn to_json(entry: &Entry) -> serde_json::Value {
    let mut object = json!({
        "id": entry.id(),
        "url": String::from_utf8_lossy(entry.url()),
        "group": String::from_utf8_lossy(&entry.group()),
        "priority": entry.priority(),
        "depth": entry.depth(),
        "attempts": entry.attempts(),
        "reason": entry.reason(),
        "not_before": entry.not_before().map(show_exact_time),
        "payload_bytes": entry.payload().len(),
    });
    if str::from_utf8(entry.url()).is_err() {
        object["url_hex"] = show_hex(entry.url()).into();
    }
    object
}
