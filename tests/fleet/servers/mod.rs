//! The tests that need real servers.

mod addresses;
mod command;
mod crawl;
mod export;
mod failover;
mod faults;
mod finishing;
mod format_3;
mod health;
mod history;
mod holds;
mod merge;
mod politeness;
mod proxy;
mod released;
mod resharding;
mod revisits;
mod sentinel;
mod sharing;
mod tls;
mod transit;

use std::process::{Command, Output};

use assert_cmd::assert::Assert;

use crate::place::server;

/// The command, with no password in its environment.
fn seenlog(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_seenlog"));
    command.args(args).env_remove("SEENLOG_REDIS_PASSWORD").env_remove("REDISCLI_AUTH");
    command.env_remove("SEENLOG_SENTINEL_PASSWORD");
    command
}

fn feed(command: Command, input: &str) -> Assert {
    assert_cmd::Command::from_std(command).write_stdin(input).assert()
}

fn run(args: &[&str], input: &str) -> Assert {
    feed(seenlog(args), input)
}

fn stderr(assert: &Assert) -> String {
    let Output { stderr, .. } = assert.get_output();
    String::from_utf8_lossy(stderr).into_owned()
}

#[track_caller]
fn assert_says(message: impl ToString, words: &str) {
    let message = message.to_string();
    assert!(message.contains(words), "{words:?} is not in {message:?}");
}
