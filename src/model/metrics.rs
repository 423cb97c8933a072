//! A store's counts in Prometheus's text format.

use std::time::UNIX_EPOCH;

use super::Stats;

impl Stats {
    /// The counts in Prometheus's text format, version 0.0.4, to serve at your own `/metrics`.
    ///
    /// No metric has a label, so a million hosts make no more series than one.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # let store = seenlog::Store::open(folder.path().join("crawl.seen"))?;
    /// store.insert("https://a.example/")?;
    /// assert!(store.stats()?.prometheus().contains("\nseenlog_keys 1\n"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn prometheus(&self) -> String {
        let counts = [
            ("done_total", "Pages that were completed.", self.done),
            ("duplicates_total", "Keys that came again and were seen already.", self.duplicates),
            ("retries_total", "Failures after which a page was queued again.", self.retries),
            ("rests_total", "Rests that hosts began.", self.rests),
            ("keys", "Keys that are seen.", self.keys),
            ("pending", "Entries that are still to fetch, and not leased.", self.pending),
            ("held", "Pending entries under a pause, a quota or a rule.", self.held),
            ("leased", "Entries that are being fetched.", self.leased),
            ("failed", "Entries that are parked as failed.", self.failed),
            ("revisits", "Entries that wait for a later visit.", self.revisits),
            ("hosts", "Hosts that have had an entry or a setting.", self.hosts),
            ("disk_bytes", "The size of the store's files.", self.disk_bytes),
            ("journal_bytes", "The journal that opening would replay.", self.journal_bytes),
        ];
        let due = self.next_revisit.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let due = due.map(|time| {
            ("next_revisit_timestamp_seconds", "When the first later visit is due.", time.as_secs())
        });
        counts.into_iter().chain(due).map(metric).collect()
    }
}

/// By Prometheus's convention, a name that ends in `_total` is a counter's.
fn metric((name, help, value): (&str, &str, u64)) -> String {
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    format!("# HELP seenlog_{name} {help}\n# TYPE seenlog_{name} {kind}\nseenlog_{name} {value}\n")
}
