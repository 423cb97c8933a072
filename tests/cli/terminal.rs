//! What a person at a terminal sees.

use std::fs::File;
use std::io::Read;

use rustix::fs::{Mode, OFlags};
use rustix::pty;

use crate::support::{Running, Sandbox, urls};

/// The screen's side of a terminal.
struct Screen {
    master: File,
    shown: Vec<u8>,
}

impl Screen {
    /// Also returns the side to give to a process.
    fn open() -> (Self, File) {
        let master = pty::openpt(pty::OpenptFlags::RDWR | pty::OpenptFlags::NOCTTY).unwrap();
        pty::grantpt(&master).unwrap();
        pty::unlockpt(&master).unwrap();
        let name = pty::ptsname(&master, Vec::new()).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let slave = rustix::fs::open(name, flags, Mode::empty()).unwrap();
        (Self { master: master.into(), shown: Vec::new() }, slave.into())
    }

    /// Reads until the text has appeared, and returns all that was shown.
    fn wait_for(&mut self, text: &str) -> String {
        loop {
            let shown = String::from_utf8_lossy(&self.shown).into_owned();
            if shown.contains(text) {
                return shown;
            }
            let mut buffer = [0; 4096];
            match self.master.read(&mut buffer) {
                Ok(count @ 1..) => self.shown.extend(&buffer[..count]),
                _ => panic!("{text:?} never appeared in {shown:?}"),
            }
        }
    }
}

#[test]
fn long_work_shows_progress_and_ends_with_one_summary_line() {
    let sandbox = Sandbox::new();
    let (mut screen, terminal) = Screen::open();
    let mut dedup = Running::start(sandbox.command("dedup s").env_remove("TERM").stderr(terminal));
    dedup.send("a\nb\na\n");
    let shown = screen.wait_for("2 new, 1 repeated");
    assert!(shown.contains("6 B") && shown.contains("B/s"), "{shown:?}");
    assert_eq!(dedup.next_line() + &dedup.next_line(), "a\nb\n");
    dedup.child.stdin = None;
    let shown = screen.wait_for(" s\r\n");
    assert!(shown.contains("3 lines (6 B): 2 new, 1 repeated in "), "{shown:?}");
    assert_eq!(shown.matches('\n').count(), 1);
    assert_eq!(dedup.ended().succeeds(), "");
}

#[test]
fn a_file_shows_how_much_time_is_left() {
    let sandbox = Sandbox::new();
    sandbox.write("list", urls(0..50_000));
    let (mut screen, terminal) = Screen::open();
    // Nobody reads the output, so the work lasts.
    let dedup =
        Running::start(sandbox.command("dedup s list").env("TERM", "xterm").stderr(terminal));
    assert!(screen.wait_for(" left").contains("% of 1.47 MiB"));
    dedup.signal(rustix::process::Signal::INT);
    screen.wait_for("stopped after");
    dedup.ended().exits(130, &[]);
}

#[test]
fn keys_printed_to_a_terminal_have_their_control_characters_escaped() {
    let sandbox = Sandbox::new();
    sandbox.write("list", "a\x1b[2Jé\n");
    let (mut screen, terminal) = Screen::open();
    let dedup = Running::start(sandbox.command("dedup s list").stdout(terminal));
    assert_eq!(screen.wait_for("\n"), "a\\x1b[2Jé\r\n");
    dedup.ended().succeeds();
}
