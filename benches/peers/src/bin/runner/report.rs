//! Prints figures, one a line. A missed target is a result, not an error.

pub fn heading(text: &str) {
    println!("\n{text}");
}

pub fn figure(label: &str, value: f64, unit: &str) {
    println!("{}", line(label, value, unit).trim_end());
}

pub fn at_least(target: f64, label: &str, value: f64, unit: &str) {
    judge(line(label, value, unit), "at least", target, value >= target);
}

pub fn at_most(target: f64, label: &str, value: f64, unit: &str) {
    judge(line(label, value, unit), "at most", target, value <= target);
}

pub fn mib(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}

/// With three significant digits, or every whole one.
pub fn rounded(value: f64) -> String {
    let decimals = if value > 0.0 { (2.0 - value.log10().floor()).clamp(0.0, 5.0) } else { 0.0 };
    format!("{value:.*}", decimals as usize)
}

fn line(label: &str, value: f64, unit: &str) -> String {
    format!("  {label:<48}{:>10} {unit:<9}", rounded(value))
}

fn judge(line: String, bound: &str, target: f64, is_met: bool) {
    println!("{line} {} ({bound} {})", if is_met { "met" } else { "MISSED" }, rounded(target));
}
