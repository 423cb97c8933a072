//! What the command says on standard error.

use std::fmt::{Display, Write as _};
use std::io::{self, Write as _};

use indicatif::ProgressBar;
use parking_lot::Mutex;

use crate::location;
use crate::model::{LEASES_LOG, hide_url_passwords};

/// The bar on the screen, which other output has to get around.
pub(super) static SHOWN: Mutex<Option<ProgressBar>> = Mutex::new(None);

/// Takes the bar off the screen while something else is written there.
pub(super) fn suspend<T>(write: impl FnOnce() -> T) -> T {
    let shown = SHOWN.lock().clone();
    match shown {
        Some(bar) => bar.suspend(write),
        None => write(),
    }
}

/// Prints one line, above any progress bar, with control characters and passwords made harmless.
pub fn say(text: impl Display) {
    let mut line = escape(hide_passwords(&text.to_string()).as_bytes());
    line.push('\n');
    // There is nowhere left to report that standard error failed.
    let _ = suspend(|| io::stderr().write_all(line.as_bytes()));
}

/// Prints the help, the version or a usage error. An error may quote any argument.
pub fn print_usage(error: &clap::Error) {
    let plain = error.to_string();
    let harmless = |line| escape(hide_passwords(line).as_bytes()) == line;
    if !error.use_stderr() || plain.lines().all(harmless) {
        let _ = error.print();
    } else {
        plain.lines().for_each(say);
    }
}

/// A key as it is safe to show: control characters and bytes that are not UTF-8 are escaped, and
/// the password of a URL is hidden.
pub fn escape(bytes: &[u8]) -> String {
    let bytes = hide_url_passwords(bytes);
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                _ if character.is_ascii_control() => {
                    text.extend((character as u8).escape_ascii().map(char::from));
                }
                _ if character.is_control() || reorders_text(character) => {
                    text.extend(character.escape_unicode());
                }
                _ => text.push(character),
            }
        }
        let _ = write!(text, "{}", chunk.invalid().escape_ascii());
    }
    text
}

/// The bidirectional controls, with which one URL can pose as another.
fn reorders_text(character: char) -> bool {
    matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Drops the credentials of any fleet address, for one that was given in the wrong place.
fn hide_passwords(text: &str) -> String {
    text.split(' ').map(location::display).collect::<Vec<_>>().join(" ")
}

/// Sends the library's warnings and errors to standard error.
pub fn print_warnings() {
    if log::set_logger(&Warnings).is_ok() {
        log::set_max_level(log::LevelFilter::Warn);
    }
}

/// Prints what the library logs.
pub struct Warnings;

impl log::Log for Warnings {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        // `work` and `crawl` tell of their leases in their own words.
        let target = metadata.target();
        metadata.level() <= log::Level::Warn
            && target.starts_with("seenlog")
            && target != LEASES_LOG
    }

    fn log(&self, record: &log::Record) {
        if self.enabled(record.metadata()) {
            say(describe(record));
        }
    }

    fn flush(&self) {}
}

fn describe(record: &log::Record) -> String {
    let level = if record.level() == log::Level::Error { "error" } else { "warning" };
    format!("seenlog: {level}: {}", record.args())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_escaped_and_letters_are_not() {
        assert_eq!(escape(b"a\x1b[2J\n\x7f\xff"), r"a\x1b[2J\n\x7f\xff");
        assert_eq!(escape("é\u{9b}\u{202e}'".as_bytes()), r"é\u{9b}\u{202e}'");
    }

    #[test]
    fn a_logged_error_is_not_called_a_warning() {
        let at =
            |level| describe(&log::Record::builder().level(level).args(format_args!("x")).build());
        assert_eq!(at(log::Level::Error), "seenlog: error: x");
        assert_eq!(at(log::Level::Warn), "seenlog: warning: x");
    }

    #[test]
    fn the_password_of_each_url_is_hidden() {
        assert_eq!(
            escape(b"'https://bob:p@ss@a:1/x:y@z' to ftp://:b@c, http://me@d:2"),
            "'https://bob:***@a:1/x:y@z' to ftp://:***@c, http://me@d:2"
        );
    }

    #[test]
    fn only_fleet_credentials_are_hidden() {
        assert_eq!(
            hide_passwords("read 'rediss://u:p@ss@host/0#n' and http://me@example.com/"),
            "read 'rediss://host/0#n' and http://me@example.com/"
        );
    }
}
