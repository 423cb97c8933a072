//! The jobs of `seenlog work`, which run a user's command.
//!
//! A [`program`] is started for each entry: [`child`] runs it, and [`printed`] keeps its output. A
//! pool of [`json`] workers stays for the whole run. Both [`resolve`] the links that they are given.

mod child;
mod json;
mod printed;
mod program;
mod resolve;

use std::ffi::OsStr;
use std::io;

pub use json::Pool;
pub use printed::check_temporary_folder;
pub use program::{Program, Statuses};

use crate::worker::WorkError;

/// The system would not let the run `action` the user's program.
fn cannot(action: &str, program: &OsStr, error: io::Error) -> WorkError {
    let next_step = match error.kind() {
        io::ErrorKind::NotFound => {
            "check its name and its #! line, and write ./ before a file in this folder"
        }
        io::ErrorKind::PermissionDenied => "make it executable, as with `chmod +x`",
        _ => "mend that, and run the same line again",
    };
    WorkError::System(format!("cannot {action} {}: {error}: {next_step}", program.display()))
}
