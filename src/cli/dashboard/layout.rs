//! A view as lines that fit a window.

use std::time::{Duration, SystemTime};

use console::{Alignment, measure_text_width, pad_str, style, truncate_str};

use super::observer::View;
use crate::cli::term::message::escape;
use crate::cli::term::units::{show_count, show_duration, show_yield};
use crate::{Host, Pattern};

/// A table's first column keeps this much room before any other is shown.
const NARROWEST_NAME: usize = 16;
const GAP: &str = "  ";

/// A name, counts, and then a text that takes what room is left.
struct Table {
    heading: Vec<String>,
    rows: Vec<Vec<String>>,
}

pub fn draw(view: &View, (rows, columns): (usize, usize)) -> Vec<String> {
    let mut lines = summary(view, columns);
    let mut tables = [busiest(view), patterns(view), resting(view), failures(view)];
    // Rows are dealt out in turn, so that a short table leaves its room to the others.
    let headings = 2 * tables.iter().filter(|table| !table.rows.is_empty()).count();
    let room = rows.saturating_sub(lines.len() + headings);
    let used = |most| tables.iter().map(|table| table.rows.len().min(most)).sum::<usize>();
    let most = (0..=room).take_while(|&most| used(most) <= room).last().unwrap_or(0).max(1);
    for table in tables.iter_mut().filter(|table| !table.rows.is_empty()) {
        table.rows.truncate(most);
        lines.push(String::new());
        lines.extend(table.lines(columns));
    }
    let fit = |line: &String| truncate_str(line.trim_end(), columns, "…").into_owned();
    lines.iter().take(rows).map(fit).collect()
}

fn summary(view: &View, columns: usize) -> Vec<String> {
    let stats = &view.stats;
    let state = if view.has_writer { "" } else { " (no writer is running)" };
    let mut lines = vec![format!("{}{state}", style(escape(view.location.as_bytes())).bold())];
    let mut facts = match view.rates {
        Some((done, growth)) => {
            let sign = if growth < 0.0 { '-' } else { '+' };
            vec![
                format!("{} pages/s", show_rate(done)),
                format!("queue {sign}{}/s", show_rate(growth.abs())),
            ]
        }
        None => vec!["measuring".into()],
    };
    let always = [("pending", stats.pending), ("leased", stats.leased), ("done", stats.done)];
    let if_any = [
        ("failed", stats.failed),
        ("held", stats.held),
        ("to revisit", stats.revisits),
        ("hosts", stats.hosts),
        ("seen", stats.keys),
    ];
    let counts = always.into_iter().chain(if_any.into_iter().filter(|&(_, count)| count > 0));
    facts.extend(counts.map(|(name, count)| format!("{} {name}", show_count(count))));
    for fact in facts {
        match &mut lines[1..] {
            [.., last] if last.len() + 3 + fact.len() <= columns => *last += &format!("   {fact}"),
            _ => lines.push(fact),
        }
    }
    lines
}

fn busiest(view: &View) -> Table {
    let row = |(host, rate): &(Host, f64)| {
        let counts = [host.pending, host.leased, host.done, host.failed].map(show_count);
        [name(host), show_rate(*rate)].into_iter().chain(counts).chain([last_error(host)]).collect()
    };
    let heading = ["busiest hosts", "pages/s", "pending", "leased", "done", "failed", "last error"];
    Table::new(&heading, view.busiest.iter().map(row))
}

fn patterns(view: &View) -> Table {
    let row = |(pattern, share): &(Pattern, f64)| {
        let counts = [pattern.done, pattern.pending, pattern.held].map(show_count);
        let start = [
            escape(pattern.name.as_bytes()),
            format!("{:.0}%", share * 100.0),
            show_yield(pattern),
        ];
        start.into_iter().chain(counts).chain([escape(pattern.example.as_bytes())]).collect()
    };
    let heading = ["patterns", "of fetches", "yield", "done", "pending", "held", "example"];
    Table::new(&heading, view.patterns.iter().map(row))
}

fn resting(view: &View) -> Table {
    let (hosts, count) = &view.resting;
    let row = |host: &Host| {
        let left = host.until.and_then(|until| until.duration_since(SystemTime::now()).ok());
        let left = left.map(|left| show_duration(Duration::from_secs(left.as_secs() + 1)));
        let state = left.map_or(host.state.to_string(), |left| format!("{} {left}", host.state));
        vec![name(host), state, show_count(host.pending), last_error(host)]
    };
    let title = format!("resting hosts ({})", show_count(*count as u64));
    Table::new(&[&title, "state", "pending", "last error"], hosts.iter().map(row))
}

fn failures(view: &View) -> Table {
    let rows = view.failures.iter().map(|entry| {
        let reason = entry.reason().unwrap_or_default().as_bytes();
        [entry.url(), reason].map(|text| escape(&text[..text.len().min(1000)])).into()
    });
    Table::new(&["latest failures", "reason"], rows)
}

fn name(host: &Host) -> String {
    if host.name.is_empty() { "(none)".into() } else { escape(host.name.as_bytes()) }
}

fn last_error(host: &Host) -> String {
    escape(host.last_error.as_deref().unwrap_or_default().as_bytes())
}

fn show_rate(rate: f64) -> String {
    if rate < 100.0 { format!("{rate:.1}") } else { show_count(rate as u64) }
}

impl Table {
    fn new(heading: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Self {
        Self { heading: heading.iter().map(|&name| name.into()).collect(), rows: rows.collect() }
    }

    /// A narrow window loses the columns at the right, and then the ends of the names.
    fn lines(&self, columns: usize) -> Vec<String> {
        let all = || [&self.heading].into_iter().chain(&self.rows);
        let widest = |column: usize| all().map(|row| measure_text_width(&row[column])).max();
        let last = self.heading.len() - 1;
        let name_width = widest(0).unwrap_or(0).min(NARROWEST_NAME.max(columns * 3 / 5));
        let (mut widths, mut room) = (vec![name_width], columns.saturating_sub(name_width));
        for column in 1..=last {
            let width =
                if column < last { widest(column).unwrap_or(0) } else { self.heading[last].len() };
            let Some(left) = room.checked_sub(GAP.len() + width) else { break };
            widths.push(if column < last { width } else { width + left });
            room = left;
        }
        let line = |row: &Vec<String>| {
            let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| {
                let side = if column % last == 0 { Alignment::Left } else { Alignment::Right };
                pad_str(&truncate_str(cell, width, "…"), width, side, None).into_owned()
            });
            cells.collect::<Vec<_>>().join(GAP).trim_end().to_owned()
        };
        let heading = style(line(&self.heading)).bold().to_string();
        [heading].into_iter().chain(self.rows.iter().map(line)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_view_fits_any_window_and_shows_no_control_character() {
        let host = |name: &str| Host {
            name: name.into(),
            pending: 1_234_567,
            last_error: Some("\x1b[2J 失敗".repeat(20)),
            ..Host::default()
        };
        let names = ["a.example", "例え.example", &"long.".repeat(40)];
        let view = View {
            busiest: names.iter().cycle().take(50).map(|name| (host(name), 1.5)).collect(),
            resting: (vec![host("r.example")], 1),
            rates: Some((1200.0, -3.0)),
            ..View::default()
        };
        console::set_colors_enabled(false);
        for size @ (rows, columns) in [(1, 1), (5, 20), (24, 40), (24, 80), (70, 200)] {
            let lines = draw(&view, size);
            assert!(lines.len() <= rows, "{size:?}");
            assert!(lines.iter().all(|line| measure_text_width(line) <= columns), "{lines:#?}");
            assert!(!lines.concat().contains('\x1b'));
            let shows = |text| lines.concat().contains(text);
            assert!(rows < 24 || shows("1,200 pages/s   queue -3.0/s") && shows("r.example"));
        }
    }
}
