#!/usr/bin/env python3
"""Times `seenlog import` and `seenlog export`, and gives the most memory that each took.

Usage: benches/export.py PATH_OF_SEENLOG [URLS]

Each store has that many URLs on 1,000 hosts, with referrers: all pending, or all done.
"""

import hashlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

HEADER = (
    '{"seenlog":{"version":1,"key_scheme":"url","order":"fifo","group_by":"host",'
    '"history":true,"normalize":{"version":1}}}'
)
RESULT = r'"{\"status\":200,\"type\":\"text/html\",\"size\":%d}"'


def url(number: int) -> str:
    return f"https://www.site{number // 20 % 1000}.example/articles/2026/story-{number}.html"


def key(number: int) -> str:
    return hashlib.md5(url(number).encode()).hexdigest()


def lines(count: int, state: str) -> Iterator[str]:
    def page(number: int) -> str:
        return f'"url":"{url(number)}","depth":3,"via":"{url(number - number % 20)}"'

    yield HEADER
    for number in range(count):
        yield f'{{"key":{{"digest":"{key(number)}"}}}}'
    for number in range(count if state == "pending" else 0):
        place = f'"list":"pending","turn":{number}'
        yield f'{{"entry":{{{page(number)},{place},"key":"{key(number)}"}}}}'
    for number in range(count):
        result = f',"result":{RESULT % (number % 90_000)}' if state == "done" else ""
        fate = f'"state":"{state}","time_ms":{1_800_000_000_000 + number}{result}'
        yield f'{{"history":{{{page(number)},{fate}}}}}'


def measure(label: str, count: int, *command: str | Path) -> None:
    started = time.monotonic()
    _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
    rate = count / (time.monotonic() - started)
    if status != 0:
        sys.exit(f"{label} failed")
    print(f"{label}: {rate:,.0f} URLs a second, {usage.ru_maxrss / 1024:.0f} MiB")


def main() -> None:
    seenlog, count = sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 2_000_000
    for state in ["done", "pending"]:
        with tempfile.TemporaryDirectory() as name:
            made, exported = Path(name, "made.jsonl"), Path(name, "exported.jsonl")
            with made.open("w") as file:
                written = sum(file.write(line + "\n") > 0 for line in lines(count, state))
                file.write(f'{{"end":{{"lines":{written}}}}}\n')
            first, second = Path(name, "first.seen"), Path(name, "second.seen")
            subprocess.run([seenlog, "import", first, made], check=True)
            made.unlink()
            measure(f"export, {state}", count, seenlog, "export", first, exported)
            measure(f"import, {state}", count, seenlog, "import", second, exported)


if __name__ == "__main__":
    main()
