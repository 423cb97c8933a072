//! Sizes, counts, rates and durations, as people write and read them.

use std::time::{Duration, SystemTime};

/// A number of bytes: `512MiB`, `100M`, `1.5GB`, `1e9`.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let text = text.trim().to_ascii_lowercase();
    // The crate would take `5i` for 5 and `1e` for an exabyte, and may overflow past 20 digits.
    let unit = text.trim_end_matches('b').trim_start_matches(|c: char| !c.is_alphabetic());
    let is_sound = !matches!(unit, "i" | "e") && text.matches(char::is_numeric).count() <= 20;
    let is_fraction = matches!(text.as_bytes(), [b'.', b'0'..=b'9', ..]);
    let text = if is_fraction { format!("0{text}") } else { text };
    let bytes = is_sound.then(|| parse_size::parse_size(text).ok()).flatten();
    bytes.ok_or_else(|| "expected a size such as 512MiB, 100M or 1e9".into())
}

/// A whole number: `1000`, `100M`, `2.5k`, `1e9`.
pub fn parse_count(text: &str) -> Result<u64, String> {
    let text = text.trim();
    // A lone B is refused: it may mean a billion.
    let is_count = (text.ends_with("iB") || !text.ends_with(['b', 'B']))
        && !text.parse::<f64>().is_ok_and(|number| number.fract() != 0.0);
    let count = parse_size(text).ok().filter(|_| is_count);
    count.ok_or_else(|| "expected a whole number such as 5000, 100M or 1e9".into())
}

/// A probability: `0.01`, `1e-3`, `0.5%`.
pub fn parse_rate(text: &str) -> Result<f64, String> {
    let text = text.trim();
    let (number, divisor) = text.strip_suffix('%').map_or((text, 1.0), |number| (number, 100.0));
    match number.trim_end().parse::<f64>().map(|number| number / divisor) {
        Ok(rate) if rate > 0.0 && rate < 1.0 => Ok(rate),
        _ => Err("expected a rate between 0 and 1, such as 0.01 or 1%".into()),
    }
}

/// A duration: `250ms`, `1h30m`, `30d`, or a number of seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let seconds = text.trim().parse().ok().and_then(|s| Duration::try_from_secs_f64(s).ok());
    seconds.map_or_else(|| parse_duration_with_unit(text), Ok)
}

/// A duration that must name its unit, where seconds would be a harmful guess.
pub fn parse_duration_with_unit(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(text.trim())
        .map_err(|_| "expected a duration such as 500ms, 90s, 12h or 30d".into())
}

/// `1,234,567`.
pub fn show_count(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}

/// `1 key`, `1,234 keys`.
pub fn show_count_of(count: u64, one: &str, many: &str) -> String {
    format!("{} {}", show_count(count), if count == 1 { one } else { many })
}

/// `5 keys, 2 pending and 0 failed`. Entries are mentioned only if there are any.
pub fn describe_contents(keys: u64, pending: u64, failed: u64) -> String {
    let keys = show_count_of(keys, "key", "keys");
    match (pending, failed) {
        (0, 0) => keys,
        _ => format!("{keys}, {} pending and {} failed", show_count(pending), show_count(failed)),
    }
}

/// `1.18 MiB`.
pub fn show_size(bytes: u64) -> String {
    indicatif::BinaryBytes(bytes).to_string()
}

/// `0.25%`, to three significant digits.
pub fn show_rate(rate: f64) -> String {
    let percent: f64 = format!("{:.2e}", rate * 100.0).parse().unwrap_or(f64::NAN);
    if percent > 0.0 && percent < 1e-6 { "under 0.000001%".into() } else { format!("{percent}%") }
}

/// `85%`, or `-` while no page of the pattern is done.
pub fn show_yield(pattern: &crate::Pattern) -> String {
    if pattern.done == 0 { "-".into() } else { format!("{:.0}%", pattern.yield_share * 100.0) }
}

/// `30d`, `1h 30m`.
pub fn show_duration(duration: Duration) -> String {
    const DAY_SECONDS: u64 = 24 * 60 * 60;
    // `humantime` would count in months of 30.44 days.
    let days = duration.as_secs() / DAY_SECONDS;
    let rest = duration - Duration::from_secs(days * DAY_SECONDS);
    match (days, rest.is_zero()) {
        (0, _) => humantime::format_duration(rest).to_string(),
        (_, true) => format!("{days}d"),
        (_, false) => format!("{days}d {}", humantime::format_duration(rest)),
    }
}

/// `2031-01-05T12:00:00Z`. The library gives no time past the year 9999, where RFC 3339 ends.
pub fn show_time(time: SystemTime) -> String {
    humantime::format_rfc3339_seconds(time).to_string()
}

/// `2031-01-05T12:00:00.250Z`, for JSON.
pub fn show_exact_time(time: SystemTime) -> String {
    humantime::format_rfc3339_millis(time).to_string()
}

/// `610aff`.
pub fn show_hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_decimal_and_binary_units() {
        let sizes = [
            ("512MiB", 512 << 20),
            ("512 mib", 512 << 20),
            ("100M", 100_000_000),
            ("1.5GB", 1_500_000_000),
            ("1e9", 1_000_000_000),
            ("4096B", 4096),
            (".5G", 500_000_000),
        ];
        for (text, bytes) in sizes {
            assert_eq!(parse_size(text), Ok(bytes), "{text}");
        }
        for text in ["", "MiB", "-1", "1,5G", "nan", "inf", "1e30", "99999999P", "5i", "5é"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
        for text in [".", "1e", "184467440737095516159"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn counts_are_whole_and_exact() {
        assert_eq!(parse_count("1.1k"), Ok(1100));
        assert_eq!(parse_count("1_000_000"), Ok(1_000_000));
        assert_eq!(parse_count("1MiB"), Ok(1 << 20));
        assert_eq!(parse_count("18446744073709551615"), Ok(u64::MAX));
        for text in ["1.5", "1e-3", "1B", "18446744073709551616"] {
            assert!(parse_count(text).is_err(), "{text}");
        }
    }

    #[test]
    fn rates_lie_between_zero_and_one() {
        assert_eq!(parse_rate("1%"), Ok(0.01));
        assert_eq!(parse_rate("1e-3"), Ok(0.001));
        for text in ["0", "1", "100%", "-0.1", "nan", "often"] {
            assert!(parse_rate(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_bare_number_is_seconds_only_where_that_is_safe() {
        assert_eq!(parse_duration("0.5"), Ok(Duration::from_millis(500)));
        assert_eq!(parse_duration("30d"), Ok(Duration::from_secs(30 * 86_400)));
        assert!(parse_duration("-1").is_err());
        assert!(parse_duration_with_unit("30").is_err());
    }

    #[test]
    fn figures_read_well() {
        assert_eq!(show_rate(0.012_345), "1.23%");
        assert_eq!(show_rate(0.0), "0%");
        assert_eq!(show_rate(1e-20), "under 0.000001%");
        assert_eq!(show_duration(Duration::from_secs(90 * 86_400 + 60)), "90d 1m");
        assert_eq!(show_count_of(1234, "key", "keys"), "1,234 keys");
    }
}
