//! The `seenlog` command.

fn main() -> std::process::ExitCode {
    seenlog::cli::main()
}
