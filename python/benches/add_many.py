"""Sets `Store.add_many` beside a built-in `set` of MD5 digests, for speed and for memory.

python/check bench add_many

Both are given the same distinct URLs in batches, and answer "new?" for each. Linux only: memory
is the peak of RssAnon, sampled from outside, less that of a process that only makes the URLs.
"""

import argparse
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from hashlib import md5
from pathlib import Path
from tempfile import TemporaryDirectory

from seenlog import Store

BATCH_URLS = 100_000


def batches(count: int) -> Iterator[list[str]]:
    for start in range(0, count, BATCH_URLS):
        numbers = range(start, min(start + BATCH_URLS, count))
        yield [
            f"https://www.site{n % 9973}.example.com/articles/2024/{n}/a-title?page=1"
            for n in numbers
        ]


def with_store(urls: Iterable[list[str]]) -> int:
    with TemporaryDirectory(dir=".") as folder, Store(Path(folder, "bench.seen")) as store:
        return sum(sum(store.add_many(batch)) for batch in urls)


def with_set(urls: Iterable[list[str]]) -> int:
    """The fastest way there is: it counts the new URLs, and does not even say which they are."""
    seen: set[bytes] = set()
    for batch in urls:
        seen.update([md5(url.encode()).digest() for url in batch])
    return len(seen)


def with_nothing(urls: Iterable[list[str]]) -> int:
    return sum(map(len, urls))


PEERS = {"seenlog": with_store, "set": with_set, "nothing": with_nothing}


def speed(count: int, runs: int) -> None:
    urls = list(batches(count))
    seconds: dict[str, list[float]] = {"seenlog": [], "set": []}
    for _ in range(runs):
        for peer, times in seconds.items():
            started = time.perf_counter()
            new = PEERS[peer](urls)
            times.append(time.perf_counter() - started)
            assert new == count
    ours, theirs = map(statistics.median, seconds.values())
    print(
        f"{count:,} URLs: seenlog {ours:.2f} s, set {theirs:.2f} s, {theirs / ours:.1f} times ours"
    )


def peak_mib(peer: str, count: int) -> float:
    command = [sys.executable, __file__, "--only", peer, "--memory-urls", str(count)]
    process = subprocess.Popen(command)
    peak_kib = 0
    while process.poll() is None:
        if found := re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
            peak_kib = max(peak_kib, int(found[1]))
        time.sleep(0.005)
    assert process.returncode == 0
    return peak_kib / 1024


def memory(count: int) -> None:
    ours, theirs, base = (peak_mib(peer, count) for peer in PEERS)
    ours, theirs = ours - base, theirs - base
    print(
        f"{count:,} URLs: seenlog {ours:.0f} MiB, set {theirs:.0f} MiB: {ours / theirs:.2f} of it"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--speed-urls", type=int, default=5_000_000)
    parser.add_argument("--memory-urls", type=int, default=20_000_000)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--only", choices=PEERS, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.only:
        assert PEERS[arguments.only](batches(arguments.memory_urls)) == arguments.memory_urls
    else:
        speed(arguments.speed_urls, arguments.runs)
        memory(arguments.memory_urls)
