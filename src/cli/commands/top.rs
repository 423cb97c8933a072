//! `seenlog top`.

use std::thread;
use std::time::{Duration, Instant};

use console::Term;

use crate::cli::dashboard::{self, Observer};
use crate::cli::store_args::{self, Keys, ReadArgs};
use crate::cli::term::{Failure, Outcome, Output, signals, units};
use crate::disk::platform::process::POLL_INTERVAL;
use crate::location;

const AFTER_HELP: &str = "\
It only reads, and works on any store: beside a writer, without one, and on a fleet. Ctrl-C ends it.
Where standard output is not a terminal, it prints one view and ends.

Examples:
  seenlog top crawl.seen
  seenlog top crawl.seen --interval 10s > report.txt";

/// The rows and columns of a view that is not for a terminal.
const PAGE_SIZE: (usize, usize) = (40, 120);
const ENTER_SCREEN: &str = "\x1b[?1049h\x1b[?25l";
const LEAVE_SCREEN: &str = "\x1b[?25h\x1b[?1049l";
const TO_THE_TOP: &str = "\x1b[H";
/// Erased before it is written: erasing after a full line would take its last character too.
const ERASE_LINE: &str = "\x1b[2K";

/// Watch a crawl: its speed, its queue, its hosts, its patterns and its latest failures
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    #[command(flatten)]
    store: ReadArgs,

    /// The time between two looks at the store
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = units::parse_duration)]
    interval: Duration,
}

pub fn run(args: Args) -> Outcome {
    signals::catch()?;
    let mut observer = Observer::new(location::display(&args.store.location));
    look(&args, &mut observer)?;
    let term = Term::buffered_stdout();
    if !term.is_term() {
        wait(&args, || Ok(()))?;
        look(&args, &mut observer)?;
        return Output::print(&dashboard::draw(&observer.view, PAGE_SIZE).join("\n"));
    }
    let mut screen = Screen::enter(term)?;
    loop {
        // Drawn again and again, so that it follows the window's size.
        match wait(&args, || screen.show(&observer)) {
            Err(Failure::Interrupted(_)) => return Ok(()),
            waited => waited.and_then(|()| look(&args, &mut observer))?,
        }
    }
}

/// The store is opened each time, since its writer may come and go.
fn look(args: &Args, observer: &mut Observer) -> Outcome {
    let store = args.store.open_live(Keys::Any)?;
    let has_writer = store.folder().is_none_or(|folder| folder.has_live_writer);
    let looked = observer.look(&store, has_writer);
    store_args::close(store, looked)
}

fn wait(args: &Args, mut meanwhile: impl FnMut() -> Outcome) -> Outcome {
    let started = Instant::now();
    loop {
        signals::check().and_then(|()| meanwhile())?;
        thread::sleep(POLL_INTERVAL);
        if started.elapsed() >= args.interval {
            return Ok(());
        }
    }
}

/// The terminal's second screen, which leaves what was on the first as it was.
struct Screen {
    term: Term,
    shown: ((u16, u16), Vec<String>),
}

impl Screen {
    fn enter(term: Term) -> Outcome<Self> {
        // On Windows, asking this has the console heed escape codes.
        term.features().colors_supported();
        let screen = Self { term, shown: Default::default() };
        screen.write(ENTER_SCREEN).map(|()| screen)
    }

    fn show(&mut self, observer: &Observer) -> Outcome {
        let size @ (rows, columns) = self.term.size();
        let mut lines = dashboard::draw(&observer.view, (rows.into(), columns.into()));
        lines.resize(rows.into(), String::new());
        if self.shown == (size, lines.clone()) {
            return Ok(());
        }
        let erased: Vec<_> = lines.iter().map(|line| format!("{ERASE_LINE}{line}")).collect();
        self.shown = (size, lines);
        self.write(&format!("{TO_THE_TOP}{}", erased.join("\r\n")))
    }

    fn write(&self, text: &str) -> Outcome {
        let written = self.term.write_str(text).and_then(|()| self.term.flush());
        written.map_err(|_| Failure::OutputClosed)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = self.write(LEAVE_SCREEN);
    }
}
