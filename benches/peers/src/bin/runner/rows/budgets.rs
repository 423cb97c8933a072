//! Peak memory under small budgets.

use anyhow::Result;

use crate::bench::{BYTES_A_HOST, Bench};
use crate::inputs::{self, HOSTS};
use crate::measure::Running;
use crate::report::{self, mib};

const BUDGETS_MIB: [u64; 3] = [32, 64, 128];
/// What is allowed beside the budget.
const BASE_BYTES: u64 = 4 << 20;
const FEW_HOSTS: u64 = 100;

pub fn run(bench: &Bench) -> Result<()> {
    let lines = bench.settings.lines;
    for (command, hosts) in [("dedup", HOSTS), ("push", FEW_HOSTS), ("push", HOSTS)] {
        let input = inputs::generated_on_hosts(&bench.data, lines, hosts)?;
        report::heading(&format!(
            "Peak anonymous memory of {command}: {lines} lines, {hosts} hosts"
        ));
        let host_bytes = if command == "push" { hosts * BYTES_A_HOST } else { 0 };
        for budget in BUDGETS_MIB {
            let (folder, memory) = (bench.scratch()?, format!("--memory={budget}MiB"));
            let mut seenlog = bench.seenlog(command, &folder.path().join("store"));
            let peak = Running::start(seenlog.arg(&input).arg(&memory))?.peak_anonymous_bytes()?;
            report::at_most(
                mib((budget << 20) + BASE_BYTES + host_bytes),
                &memory,
                mib(peak),
                "MiB",
            );
        }
    }
    Ok(())
}
