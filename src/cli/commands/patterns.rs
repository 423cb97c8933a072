//! `seenlog patterns`.

use serde_json::{Value, json};

use crate::cli::store_args::{self, Keys, WriteArgs};
use crate::cli::term::message::{self, escape};
use crate::cli::term::units::{self, show_count};
use crate::cli::term::{Failure, Outcome, Output};
use crate::model::hide_url_passwords;
use crate::model::pattern::{ALL_PATTERNS, rule_for};
use crate::{Pattern, PatternChange, Store, is_fleet};

const AFTER_HELP: &str = "\
A pattern is the URLs of one host that look alike. In its name, # is a number, * is any name, ** is
any path, and after ? come the names of its parameters. Its yield is how much new text its last
pages have brought or led to. One that has long brought none is held as a trap: its entries stay
pending, and a run ends without them. It works beside a live writer.

Examples:
  seenlog patterns crawl.seen
  seenlog patterns crawl.seen example.com --json
  seenlog patterns crawl.seen --release
  seenlog patterns crawl.seen 'example.com/posts/#' --first
  seenlog patterns crawl.seen 'example.com/search?q' --cap 100";

/// Show which kinds of URL bring new text, and steer them
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    #[command(flatten)]
    store: WriteArgs,

    /// A host, or the name of one pattern
    #[arg(value_name = "HOST|PATTERN")]
    name: Option<String>,

    /// Let the held entries go, and never hold these patterns as traps again
    #[arg(long)]
    release: bool,

    /// Fetch this pattern before its host's others
    #[arg(long, requires = "name")]
    first: bool,

    /// Fetch at most N pages of this pattern, and hold the rest
    #[arg(long, value_name = "N", requires = "name", value_parser = units::parse_count)]
    cap: Option<u64>,

    /// Add the rule that blocks this pattern
    #[arg(long, requires = "name")]
    block: bool,

    /// Undo all of those
    #[arg(long)]
    reset: bool,

    /// Print a JSON object a line
    #[arg(long)]
    json: bool,
}

impl Args {
    fn changes(&self) -> Vec<PatternChange> {
        let changes = [
            self.reset.then_some(PatternChange::Reset),
            self.release.then_some(PatternChange::Release),
            self.first.then_some(PatternChange::First),
            self.cap.map(PatternChange::Cap),
        ];
        changes.into_iter().flatten().collect()
    }

    fn is_change(&self) -> bool {
        self.block || !self.changes().is_empty()
    }

    fn name(&self) -> Option<&str> {
        self.name.as_deref().map(str::trim).filter(|&name| name != ALL_PATTERNS)
    }
}

pub fn run(args: Args) -> Outcome {
    let location = &args.store.read.location;
    if is_fleet(location) {
        let text = "a fleet learns no patterns: keep its crawl out of a trap with `seenlog rules`";
        return Err(Failure::Failed(text.into()));
    }
    let store = args.store.open_to(args.is_change(), Keys::Any)?;
    let changed = if args.is_change() { change(&store, &args) } else { Ok(()) };
    let found = changed.and_then(|()| Ok((named(&store, args.name())?, store.rules()?)));
    let (patterns, rules) = store_args::close(store, found)?;
    if patterns.is_empty() {
        message::say("no patterns yet: they are learned from the text of the pages that are done");
        return Ok(());
    }
    if args.reset && !args.release && patterns.iter().any(|pattern| pattern.is_released) {
        message::say("all patterns are still released: --reset with no name undoes that");
    }
    let mut output = Output::stdout()?;
    if !args.json {
        output.line(row(["done", "new", "pending", "held", "yield"], "pattern").as_bytes())?;
    }
    for pattern in &patterns {
        let is_blocked = rules.iter().any(|(rule, _)| *rule == rule_for(&pattern.name));
        let lines = match args.json {
            true => vec![to_json(pattern, is_blocked).to_string()],
            false => describe(pattern, is_blocked, &location.to_string_lossy()),
        };
        lines.iter().try_for_each(|line| output.line(line.as_bytes()))?;
    }
    output.flush()
}

/// The pattern of this name, or else those of this host, or with no name all.
fn named(store: &Store, name: Option<&str>) -> Outcome<Vec<Pattern>> {
    let mut patterns = store.patterns()?;
    let Some(name) = name else { return Ok(patterns) };
    if patterns.iter().any(|pattern| pattern.name == name) {
        patterns.retain(|pattern| pattern.name == name);
        return Ok(patterns);
    }
    // A pattern's name that is mistyped must not stand for its whole host.
    let is_host = !name.contains('/') || name.contains("://");
    let host = is_host.then(|| store.host(name)).transpose()?;
    patterns.retain(|pattern| host.as_ref().is_some_and(|host| host.name == pattern.host));
    if patterns.is_empty() && host.is_none_or(|host| host.pending + host.leased + host.done == 0) {
        let next_step = "`seenlog patterns` with the store alone lists them";
        return Err(Failure::Failed(format!("no host or pattern is named {name}: {next_step}")));
    }
    Ok(patterns)
}

fn change(store: &Store, args: &Args) -> Outcome {
    let patterns = named(store, args.name())?;
    let is_one = patterns.first().is_some_and(|pattern| Some(&*pattern.name) == args.name());
    if !is_one && (args.first || args.block || args.cap.is_some()) {
        let text = "--first, --cap and --block take the name of one pattern, in quotes: for a \
                    whole host, use `seenlog host` or `seenlog rules`";
        return Err(Failure::Usage(text.into()));
    }
    let rules: Vec<_> = patterns.iter().map(|pattern| rule_for(&pattern.name)).collect();
    if args.block && patterns.iter().any(|pattern| pattern.rule.is_none()) {
        let text = "a rule for that pattern would block other patterns too, so nothing was \
                    changed: --cap 0 stops it alone";
        return Err(Failure::Failed(text.into()));
    }
    let names = match args.name() {
        Some(_) => patterns.iter().map(|pattern| &*pattern.name).collect(),
        None => vec![ALL_PATTERNS],
    };
    for name in names {
        args.changes().into_iter().try_for_each(|change| store.set_pattern(name, change))?;
    }
    match (args.block, args.reset) {
        (true, _) => Ok(store.change_rules(&rules, &[])?),
        (_, true) => Ok(store.change_rules(&[], &rules)?),
        _ => Ok(()),
    }
}

fn row([done, new, pending, held, share]: [&str; 5], text: &str) -> String {
    format!("{done:>9} {new:>9} {pending:>9} {held:>9} {share:>6}  {text}")
}

fn describe(pattern: &Pattern, is_blocked: bool, store: &str) -> Vec<String> {
    let [done, new, pending, held] =
        [pattern.done, pattern.new, pattern.pending, pattern.held].map(show_count);
    let share = units::show_yield(pattern);
    let flags =
        [(is_blocked, "blocked"), (pattern.is_first, "first"), (pattern.is_released, "released")];
    let notes = flags.into_iter().filter(|(is_set, _)| *is_set).map(|(_, word)| word.to_owned());
    let notes = notes.chain(pattern.cap.map(|cap| format!("capped at {}", show_count(cap))));
    let name = notes.fold(escape(pattern.name.as_bytes()), |name, note| format!("{name} ({note})"));
    let block = match glob_of(pattern) {
        Some(glob) => format!("seenlog rules {} --block {}", quoted(store), quoted(glob)),
        None => format!("seenlog patterns {} {} --cap 0", quoted(store), quoted(&pattern.name)),
    };
    let mut lines = vec![row([&done, &new, &pending, &held, &share], &name)];
    lines.push(format!("{:14}such as {}", "", escape(pattern.example.as_bytes())));
    lines.extend(
        (!is_blocked).then(|| format!("{:14}to stop it: {}", "", escape(block.as_bytes()))),
    );
    lines
}

fn glob_of(pattern: &Pattern) -> Option<&str> {
    pattern.rule.as_ref()?.parts().1.ok()
}

/// As one word for a shell.
fn quoted(text: &str) -> String {
    match text.chars().all(|it| it.is_ascii_alphanumeric() || "./_-".contains(it)) {
        true => text.into(),
        false => format!("'{}'", text.replace('\'', r#"'"'"'"#)),
    }
}

fn to_json(pattern: &Pattern, is_blocked: bool) -> Value {
    json!({
        "pattern": pattern.name,
        "host": pattern.host,
        "done": pattern.done,
        "new": pattern.new,
        "pending": pattern.pending,
        "held": pattern.held,
        "yield": (pattern.yield_share * 1000.0).round() / 1000.0,
        "example": String::from_utf8_lossy(&hide_url_passwords(pattern.example.as_bytes())),
        "block": glob_of(pattern),
        "blocked": is_blocked,
        "cap": pattern.cap,
        "first": pattern.is_first,
        "released": pattern.is_released,
    })
}
