#!/usr/bin/env python3
"""Breaks the journal, recovery, checkpoints and the upgrade in small ways, one at a time, and
checks that some test fails for each.

    scripts/mutants.py            every mutant
    scripts/mutants.py TEXT...    those whose names hold any of these texts

It runs on Linux, needs redis-server, and exits 1 if a mutant survives. Those that
scripts/mutants.txt explains are not tried.

cargo-mutants lists the changes of operators and results, and this adds one for each call that can
be left out. All go into one build, where a variable switches one on: a build for each would take
hours.
"""

import json
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target/mutants")).resolve()
TREE = TARGET / "mutated-source"

FLEET_FILE = "src/fleet/upgrade.rs"
FILES = [
    "src/folder/format/journal/*.rs",
    "src/folder/format/{envelope,manifest,sealed/writer}.rs",
    "src/folder/engine/{checkpoint,closing,edit,recovery,state,upgrade,view}.rs",
    FLEET_FILE,
]
# A test program and its arguments. The quick ones go first, since the first failure ends a trial.
# A few slow tests are left out, which can only leave more survivors.
FOLDER_STAGES = [
    "seenlog format::",
    "crash checkpoints:: faults:: forged:: full_disk:: recovery:: merging::",
    "cli steering::the_first_push ownership::a_new_store",
    "store batches:: opening:: replaced::",
    "crash concurrent:: output::",
    "frontier expiry:: resuming:: space::",
    "salvage backup:: formats:: live:: released:: upgrade::",
    "crash every_call::a_crash_at_any_call every_call::crashes_amid_faults",
]
FLEET_STAGES = ["fleet released::"]

SWITCH = """
fn mutant() -> usize {
    static CHOSEN: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
    *CHOSEN.get_or_init(|| std::env::var("MUTANT").map_or(0, |text| text.parse().unwrap()))
}
"""
# A statement of one line that is a call, whose result is not kept.
CALL = re.compile(r"(?<=[;{}]\n)( *//.*\n|\n)* *((?!let |return |assert|log::|drop)\w.*\)\??;)\n")


@dataclass(frozen=True)
class Mutant:
    number: int
    file: str
    name: str
    body_start: int
    body: str


def list_mutants() -> list[Mutant]:
    if not shutil.which("cargo-mutants"):
        subprocess.run(["cargo", "install", "--locked", "--debug", "cargo-mutants"], check=True)
    command = ["cargo", "mutants", "--list", "--json", *(f"--file={glob}" for glob in FILES)]
    functions = defaultdict(list)
    for change in json.loads(subprocess.check_output(command, cwd=ROOT)):
        # The others change a constant, such as the size of a buffer.
        if function := change["function"]:
            functions[change["file"], function["span"]["start"]["line"]].append(change)
    mutants: list[Mutant] = []
    for (file, _), changes in functions.items():
        function, text = changes[0]["function"], (ROOT / file).read_text()
        first, last = span_in(text, function["span"])
        body_start = text.index("{\n", text.index("fn ", first)) + 1
        if "impl " in function["return_type"]:
            # Such a function cannot return two types, so it cannot hold its mutants.
            continue
        edits = [(*span_in(text, change["span"]), change["replacement"]) for change in changes]
        edits += [(*call.span(2), "") for call in CALL.finditer(text, body_start, last)]
        for start, end, new in edits:
            name = f"{file} {function['function_name']}: {describe(text, start, end, new)}"
            body = text[body_start:start] + new + text[end:last]
            mutants.append(Mutant(len(mutants) + 1, file, name, body_start, body))
    return mutants


def span_in(text: str, span: dict[str, dict[str, int]]) -> tuple[int, int]:
    lines = text.splitlines(keepends=True)
    start, end = (
        sum(map(len, lines[: place["line"] - 1])) + place["column"] - 1
        for place in (span["start"], span["end"])
    )
    return start, end


def describe(text: str, start: int, end: int, new: str) -> str:
    """The line with the change marked. It has no number, so that it outlasts other edits."""
    if "\n" in text[start:end]:
        return f"[... -> {new}]"
    before, after = text[:start].rsplit("\n", 1)[1], text[end:].split("\n", 1)[0]
    return f"{before}[{text[start:end]} -> {new}]{after}".strip()


def write_tree(mutants: list[Mutant]) -> dict[tuple[str, int], Mutant]:
    """Starts each function with its mutants. Returns the mutant that each new line belongs to."""
    generated = shutil.ignore_patterns("target", "corpus", ".git", ".venv")
    shutil.copytree(ROOT, TREE, dirs_exist_ok=True, ignore=generated)
    (TREE / "src/lib.rs").write_text((ROOT / "src/lib.rs").read_text() + SWITCH)
    owners: dict[tuple[str, int], Mutant] = {}
    for file in {mutant.file for mutant in mutants}:
        source, text, copied = (ROOT / file).read_text(), "", 0
        for mutant in sorted((m for m in mutants if m.file == file), key=lambda m: m.body_start):
            text += source[copied : mutant.body_start] + "\n"
            first_line, copied = text.count("\n") + 1, mutant.body_start
            text += f"if crate::mutant() == {mutant.number} {{ return {{{mutant.body}; }}\n"
            owners |= {(file, line): mutant for line in range(first_line, text.count("\n") + 1)}
        (TREE / file).write_text(text + source[copied:])
    return owners


def cargo(arguments: str) -> list[dict[str, Any]]:
    """Optimised, and yet with assertions and overflow checks."""
    options = "--locked --features server-tests --message-format json"
    profile = "--config profile.dev.package.seenlog.opt-level=2"
    environment = {**os.environ, "CARGO_TARGET_DIR": str(TARGET), "CARGO_INCREMENTAL": "0"}
    command = f"cargo {arguments} --quiet {options} {profile}".split()
    done = subprocess.run(command, cwd=TREE, env=environment, capture_output=True, check=False)
    if not done.stdout:
        sys.exit(done.stderr.decode())
    return [json.loads(line) for line in done.stdout.splitlines()]


def keep_viable(mutants: list[Mutant]) -> list[Mutant]:
    """Takes out those that the compiler blames, until it is content."""
    while True:
        owners, messages = write_tree(mutants), cargo("check --lib")
        if messages[-1]["success"]:
            return mutants
        errors = [m["message"] for m in messages if m.get("message", {}).get("level") == "error"]
        spans = [span for error in errors for span in error["spans"] if span["is_primary"]]
        spans += [span["expansion"]["span"] for span in spans if span["expansion"]]
        blamed = {owners.get((span["file_name"], span["line_start"])) for span in spans} - {None}
        if not blamed:
            sys.exit("".join(error["rendered"] for error in errors) + "Mend the source first.")
        mutants = [mutant for mutant in mutants if mutant not in blamed]


def build_tests() -> dict[str, str]:
    names = {stage.split()[0] for stage in FOLDER_STAGES + FLEET_STAGES} - {"seenlog"}
    messages = cargo("test --no-run --lib " + " ".join(f"--test {name}" for name in names))
    if not messages[-1]["success"]:
        sys.exit("The tests do not build. Run `cargo test` to see why.")
    tests = [m for m in messages if m.get("executable") and m["profile"]["test"]]
    return {test["target"]["name"]: test["executable"] for test in tests}


def run_stage(programs: dict[str, str], stage: str, mutant: int, seconds: float) -> str | None:
    """Why the stage failed, or None if it passed."""
    name, *arguments = stage.split()
    with tempfile.TemporaryDirectory() as scratch:
        tests = subprocess.Popen(
            [programs[name], "--test-threads=1", *arguments],
            cwd=TREE,
            env={**os.environ, "MUTANT": str(mutant), "TMPDIR": scratch},
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            errors="replace",
            start_new_session=True,
        )
        # A mutant may write or allocate without end.
        resource.prlimit(tests.pid, resource.RLIMIT_FSIZE, (1 << 30, 1 << 30))
        resource.prlimit(tests.pid, resource.RLIMIT_DATA, (4 << 30, 4 << 30))
        timer = threading.Timer(seconds, os.killpg, [tests.pid, signal.SIGKILL])
        timer.start()
        last = ""
        for last in filter(str.strip, tests.stdout or []):
            if "FAILED" in last or last.startswith("test result"):
                break
        is_late = timer.finished.is_set()
        timer.cancel()
        # With any servers that the tests started.
        os.killpg(tests.pid, signal.SIGKILL)
        tests.wait()
    if re.match("test result: ok. [1-9]", last):
        return None
    return f"{'hang' if is_late else 'failure'} in {name}: {last.strip()}"


def main() -> None:
    listed = list_mutants()
    mutants = keep_viable(listed)
    print(f"{len(mutants)} of {len(listed)} mutants compile", flush=True)
    programs, limits = build_tests(), {}
    for stage in FOLDER_STAGES + FLEET_STAGES:
        started = time.monotonic()
        if failure := run_stage(programs, stage, 0, 3600):
            sys.exit(f"With no mutant, there is a {failure}\nMend that first.")
        limits[stage] = 15 + 3 * (time.monotonic() - started)
        print(f"{stage}: {time.monotonic() - started:.1f} s", flush=True)
    explained = (ROOT / "scripts/mutants.txt").read_text().splitlines()

    def judge(mutant: Mutant) -> str:
        if mutant.name in explained:
            return "explained"
        stages = FLEET_STAGES if mutant.file == FLEET_FILE else FOLDER_STAGES
        failures = (run_stage(programs, stage, mutant.number, limits[stage]) for stage in stages)
        failure = next(filter(None, failures), "")
        verdict = "killed" if failure else "SURVIVED"
        print(f"{verdict:9} {mutant.name}    {failure}".rstrip(), flush=True)
        return verdict

    wanted = [m for m in mutants if any(text in m.name for text in sys.argv[1:] or [""])]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        verdicts = Counter(pool.map(judge, wanted))
    print(dict(verdicts))
    sys.exit(1 if verdicts["SURVIVED"] or not verdicts else 0)


if __name__ == "__main__":
    main()
