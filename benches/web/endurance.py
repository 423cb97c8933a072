"""A long crawl that is killed every few minutes and steered meanwhile, and is then checked."""

import gzip
import json
import random
import subprocess
from collections import Counter
from pathlib import Path

from server import watch, web

HOSTS = 5000
RUNS = 20


def steering(host: str) -> list[list[str]]:
    return [
        ["host", "s", host, "--delay", "2s"],
        ["rules", "s", "--block", f"*//{host}:*/p/9*"],
        ["hosts", "s", "--json"],
        ["host", "s", host, "--reset"],
        ["rules", "s", "--remove", f"*//{host}:*/p/9*"],
        ["retry", "s"],
    ]


def archived(folder: Path) -> Counter[str]:
    """How often each page is in the archive, which is read to its end."""
    urls: Counter[str] = Counter()
    for path in folder.glob("*.warc.gz"):
        with gzip.open(path) as file:
            while file.readline():
                fields = dict(
                    it.decode().rstrip().split(": ", 1) for it in iter(file.readline, b"\r\n")
                )
                file.read(int(fields["Content-Length"]) + 4)
                url = fields.get("WARC-Target-URI", "")
                if fields["WARC-Type"] in ("response", "revisit") and "/p/" in url:
                    urls[url] += 1
    return urls


def endure(seenlog: str, seconds: float) -> None:
    chance = random.Random(1)
    with web(HOSTS, "--pages 20000 --spread --dead", tls=True) as site:

        def run(*arguments: str) -> str:
            return subprocess.check_output([seenlog, *arguments], cwd=site.folder, text=True)

        crawl = [seenlog, "crawl", "s", "--seeds", "seeds", "--warc", "w", "--output", "out"]
        for number in range(1, RUNS + 1):
            with site.crawler([*crawl, *site.flags]) as crawler:
                first = watch(site, crawler.pid, seconds / RUNS / 2)
                for arguments in steering(f"h{chance.randrange(HOSTS)}.web.test"):
                    run(*arguments)
                second = watch(site, crawler.pid, seconds / RUNS * chance.uniform(0.4, 0.6))
            print(f"run {number}: {first.rate:.0f} pages a second, and then {second}", flush=True)
        # A run that ends cleanly cuts off what the last kill left unrecorded.
        with site.crawler([*crawl, *site.flags, "--max-time", "2s", "--timeout", "10s"]) as crawler:
            crawler.wait()

        counts = site.counts()
        run("verify", "s")
        stats = json.loads(run("stats", "s", "--json"))
        with (site.folder / "out").open() as file:
            lines = Counter(json.loads(line)["url"] for line in file)
        assert set(lines.values()) == {1}, lines.most_common(3)
        assert lines == archived(site.folder / "w") and len(lines) == stats["done"]
        archive = sum(file.stat().st_size for file in (site.folder / "w").iterdir())
    print(
        f"{len(lines)} pages are saved once each. "
        f"{counts.repeats} were served again after a kill, {counts.robots} robots.txt were "
        f"served, and {counts.too_soon} requests came too soon. {stats['pending']} are pending. "
        f"The store takes {stats['disk_bytes'] / 1e6:.0f} MB, the archive {archive / 1e6:.0f} MB."
    )
    assert counts.too_soon == 0
