//! `seenlog rules`.

use serde_json::{Value, json};

use crate::cli::store_args::{self, CreateArgs, Keys};
use crate::cli::term::message::escape;
use crate::cli::term::units::{self, show_count};
use crate::cli::term::{Failure, Outcome, Output};
use crate::{Rule, Store};

const AFTER_HELP: &str = "\
A URL that a rule refuses is not enqueued and not marked seen, so it can come in once the rule is
gone. Entries that are already pending stay so, and are not fetched while a rule refuses them.
Adding a rule creates the store if there is none, as `seenlog push` would.

A glob is for the whole URL: * is any text, slashes included, ? is one character, and \\ makes the
next one literal. --block also takes pattern:NAME, as `seenlog patterns` prints it.

Examples:
  seenlog rules crawl.seen
  seenlog rules crawl.seen --block '*/calendar/*' --max-depth 8
  seenlog rules crawl.seen --allow 'https://example.com/*'
  seenlog rules crawl.seen --remove '*/calendar/*' --remove max-depth";

/// List or change the standing rules on which URLs are let in
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    #[command(flatten)]
    store: CreateArgs,

    /// Refuse the URLs that match, whatever is allowed. Repeatable
    #[arg(long, value_name = "GLOB")]
    block: Vec<String>,

    /// Let in only the URLs that match one such rule. Repeatable
    #[arg(long, value_name = "GLOB")]
    allow: Vec<String>,

    /// Remove the rule with this glob, or a limit by its name, such as max-depth. Repeatable
    #[arg(long, value_name = "GLOB")]
    remove: Vec<String>,

    /// Refuse links that are more than N links from a seed
    #[arg(long, value_name = "N", value_parser = parse_limit)]
    max_depth: Option<u32>,

    /// Refuse URLs of more than N bytes
    #[arg(long, value_name = "N", value_parser = parse_limit)]
    max_length: Option<u32>,

    /// Refuse URLs whose path has more than N segments
    #[arg(long, value_name = "N", value_parser = parse_limit)]
    max_segments: Option<u32>,

    /// Refuse URLs whose path has one segment more than N times
    #[arg(long, value_name = "N", value_parser = parse_limit)]
    max_repeats: Option<u32>,

    /// Print a JSON object a line
    #[arg(long)]
    json: bool,
}

impl Args {
    fn additions(&self) -> Vec<Rule> {
        let limits = [
            self.max_depth.map(Rule::MaxDepth),
            self.max_length.map(Rule::MaxLength),
            self.max_segments.map(Rule::MaxSegments),
            self.max_repeats.map(Rule::MaxRepeats),
        ];
        of_globs(&self.block, &self.allow).chain(limits.into_iter().flatten()).collect()
    }
}

/// The rules of `--block` and `--allow`. A glob that can match no URL gets a warning.
pub fn of_globs(block: &[String], allow: &[String]) -> impl Iterator<Item = Rule> {
    for glob in block.iter().chain(allow).filter(|glob| !can_match_a_url(glob)) {
        log::warn!(
            "a glob must match the whole URL, scheme and all, and {glob} matches none such: \
             did you mean '*{glob}*'?"
        );
    }
    block.iter().cloned().map(Rule::Block).chain(allow.iter().cloned().map(Rule::Allow))
}

fn parse_limit(text: &str) -> Result<u32, String> {
    u32::try_from(units::parse_count(text)?).map_err(|_| format!("the most is {}", u32::MAX))
}

pub fn run(args: Args) -> Outcome {
    let add = args.additions();
    let is_change = !add.is_empty() || !args.remove.is_empty();
    let store = match is_change && args.remove.is_empty() {
        true => args.store.open_to_prepare()?,
        false => args.store.write.open_to(is_change, Keys::Any)?,
    };
    let changed = if is_change { change(&store, &add, &args.remove) } else { Ok(()) };
    let rules = changed.and_then(|()| Ok(store.rules()?));
    let rules = store_args::close(store, rules)?;
    let lines: Vec<_> = match args.json {
        true => rules.iter().map(|(rule, refused)| to_json(rule, *refused).to_string()).collect(),
        false => table(&rules),
    };
    Output::print(&lines.join("\n"))
}

fn change(store: &Store, add: &[Rule], remove: &[String]) -> Outcome {
    let (standing, mut removals) = (store.rules()?, Vec::new());
    for name in remove {
        let named = standing.iter().map(|(rule, _)| rule).filter(|rule| name_of(rule) == name);
        let before = removals.len();
        removals.extend(named.cloned());
        if removals.len() == before {
            return Err(Failure::Failed(format!(
                "there is no rule {name} to remove, so nothing was changed: `seenlog rules` \
                 without flags lists them"
            )));
        }
    }
    Ok(store.change_rules(add, &removals)?)
}

/// False for a bare host or path, such as `example.com/*`, where no scheme has room.
fn can_match_a_url(glob: &str) -> bool {
    let start = glob.split(['*', '?', ':']).next().unwrap_or_default();
    start.len() < glob.len() && !start.contains(['.', '/'])
}

/// What `--remove` knows a rule by.
fn name_of(rule: &Rule) -> &str {
    let (kind, glob) = rule.parts();
    glob.unwrap_or(kind)
}

fn to_json(rule: &Rule, refused: u64) -> Value {
    let (kind, argument) = rule.parts();
    json!({ "rule": kind, "glob": argument.ok(), "limit": argument.err(), "refused": refused })
}

fn table(rules: &[(Rule, u64)]) -> Vec<String> {
    if rules.is_empty() {
        return vec!["no rules: every URL is let in".into()];
    }
    let row = |(rule, refused): &(Rule, u64)| {
        format!("{:>11}  {}", show_count(*refused), escape(rule.to_string().as_bytes()))
    };
    [format!("{:>11}  rule", "refused")].into_iter().chain(rules.iter().map(row)).collect()
}
