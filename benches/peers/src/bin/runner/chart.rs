//! A bar chart of lines a second.

use std::fmt::{self, Write};

use crate::report::rounded;

const WIDTH: usize = 760;
const LABEL_WIDTH: usize = 290;
const LONGEST_BAR: f64 = 400.0;
const ROW_HEIGHT: usize = 24;

pub struct Panel {
    pub title: String,
    pub bars: Vec<Bar>,
}

pub struct Bar {
    pub label: &'static str,
    pub lines_a_second: f64,
    pub is_seenlog: bool,
}

/// Each panel is scaled to its own longest bar.
pub fn svg(panels: &[Panel]) -> Result<String, fmt::Error> {
    let mut body = String::new();
    let mut y = 0;
    for Panel { title, bars } in panels {
        y += ROW_HEIGHT + 8;
        let title = html_escape::encode_text(title);
        writeln!(
            body,
            r#"<text x="16" y="{y}" font-weight="bold">{title}: million lines a second</text>"#
        )?;
        let mut bars: Vec<_> = bars.iter().collect();
        bars.sort_by(|one, other| other.lines_a_second.total_cmp(&one.lines_a_second));
        for bar in &bars {
            y += ROW_HEIGHT;
            write_bar(
                &mut body,
                bar,
                y,
                LONGEST_BAR * bar.lines_a_second / bars[0].lines_a_second,
            )?;
        }
    }
    let height = y + ROW_HEIGHT;
    Ok(format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" font-family="sans-serif" font-size="13" fill="#222">
<title>Speed of seenlog dedup and its peers</title>
<rect width="100%" height="100%" fill="#fff"/>
{body}</svg>
"##
    ))
}

fn write_bar(svg: &mut String, bar: &Bar, y: usize, length: f64) -> fmt::Result {
    let label = html_escape::encode_text(bar.label);
    let colour = if bar.is_seenlog { "#1565c0" } else { "#a7b1ba" };
    let (label_x, top, value_x) = (LABEL_WIDTH - 8, y - 13, LABEL_WIDTH as f64 + length + 6.0);
    writeln!(svg, r#"<text x="{label_x}" y="{y}" text-anchor="end">{label}</text>"#)?;
    writeln!(
        svg,
        r#"<rect x="{LABEL_WIDTH}" y="{top}" width="{length:.1}" height="17" fill="{colour}"/>"#
    )?;
    writeln!(svg, r#"<text x="{value_x:.1}" y="{y}">{}</text>"#, rounded(bar.lines_a_second / 1e6))
}
