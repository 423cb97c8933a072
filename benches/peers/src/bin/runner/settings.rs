use std::path::PathBuf;

/// Counts may be written as 500k, 10M or 1G.
#[derive(clap::Args)]
pub struct Settings {
    /// Where inputs are kept and stores are made [default: target/data]
    #[arg(long, value_name = "FOLDER")]
    pub data: Option<PathBuf>,
    /// The command to measure [default: this checkout's, built for release]
    #[arg(long, value_name = "FILE")]
    pub seenlog: Option<PathBuf>,
    /// Write the results of `a` and `b` as an SVG chart
    #[arg(long, value_name = "FILE")]
    pub chart: Option<PathBuf>,
    /// Runs behind each median
    #[arg(long, default_value = "5", value_parser = count)]
    pub rounds: u64,
    /// The same for the databases in `a` and `b`, and for `queue`; 0 leaves the databases out
    #[arg(long, default_value = "1")]
    pub database_rounds: u64,
    /// The same for huniq, runiq, awk, sort and DuckDB; 0 leaves them out
    #[arg(long, default_value = "3")]
    pub tool_rounds: u64,
    /// Lines of A
    #[arg(long, default_value = "10M", value_parser = count)]
    pub lines: u64,
    /// Lines of the large input, half of them new
    #[arg(long, default_value = "200M", value_parser = count)]
    pub large_lines: u64,
    /// How long `wait` inserts
    #[arg(long, default_value = "60", value_parser = count)]
    pub wait_seconds: u64,
    /// Synced inserts in `single`; it makes 50 times as many without a sync
    #[arg(long, default_value = "2k", value_parser = count)]
    pub single_keys: u64,
    /// Digests of each kind in `skew`
    #[arg(long, default_value = "1M", value_parser = count)]
    pub skew_keys: u64,
    /// Entries in `queue`
    #[arg(long, default_value = "5M", value_parser = count)]
    pub queue_entries: u64,
    /// Entries a call in `queue`
    #[arg(long, default_value = "1k", value_parser = count)]
    pub queue_batch: u64,
    /// Done URLs in `history`; it lists, exports and imports a hundredth and a tenth of them
    #[arg(long, default_value = "50M", value_parser = count)]
    pub history_urls: u64,
    /// Entries in `pending`; there is a host for every 20
    #[arg(long, default_value = "20M", value_parser = count)]
    pub pending_entries: u64,
    /// URLs in `billion`; each of its two samples is a hundredth of them
    #[arg(long, default_value = "1G", value_parser = count)]
    pub billion_keys: u64,
}

fn count(text: &str) -> Result<u64, &'static str> {
    let scaled =
        |(suffix, scale)| text.strip_suffix(suffix)?.parse::<u64>().ok()?.checked_mul(scale);
    let scales = [("", 1), ("k", 1_000), ("M", 1_000_000), ("G", 1_000_000_000)];
    scales
        .into_iter()
        .find_map(scaled)
        .filter(|&count| count > 0)
        .ok_or("not a count such as 7 or 10M")
}
