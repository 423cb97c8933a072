"""A long crawl that is killed every few minutes and steered meanwhile, and is then checked."""

import gzip
import json
import random
import subprocess
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from server import watch, web

HOSTS = 2200
# At this pace the hour's archive takes 13 GB.
DELAY_SECONDS = 3
RUN_SECONDS = 180


def steering(host: str) -> list[list[str]]:
    return [
        ["host", "s", host, "--delay", "5s"],
        ["rules", "s", "--block", f"*//{host}:*/p/9*"],
        ["hosts", "s", "--json"],
        ["host", "s", host, "--reset"],
        ["rules", "s", "--remove", f"*//{host}:*/p/9*"],
        ["retry", "s"],
    ]


def archived(path: Path) -> list[str]:
    """The pages in a file of the archive, which is read to its end."""
    urls = []
    with gzip.open(path) as file:
        while file.readline():
            lines = iter(file.readline, b"\r\n")
            fields = dict(line.decode().rstrip().split(": ", 1) for line in lines)
            file.read(int(fields["Content-Length"]) + 4)
            url = fields.get("WARC-Target-URI", "")
            if fields["WARC-Type"] in ("response", "revisit") and "/p/" in url:
                urls.append(url)
    return urls


def endure(seenlog: str, seconds: float) -> None:
    chance, runs = random.Random(1), max(2, round(seconds / RUN_SECONDS))
    flags = f"--pages 20000 --spread --dead --patience-ms {DELAY_SECONDS * 1000 - 10}"
    with web(HOSTS, flags, tls=True) as site:

        def run(*arguments: str) -> str:
            return subprocess.check_output([seenlog, *arguments], cwd=site.folder, text=True)

        crawl = [seenlog, "crawl", "s", "--seeds", "seeds", "--warc", "w", "--output", "out"]
        crawl += ["--delay", f"{DELAY_SECONDS}s"]
        for number in range(1, runs + 1):
            with site.crawler([*crawl, *site.flags]) as crawler:
                before = seconds / runs * chance.uniform(0.4, 0.6)
                first = watch(site, crawler.pid, before)
                for arguments in steering(f"h{chance.randrange(HOSTS)}.web.test"):
                    run(*arguments)
                second = watch(site, crawler.pid, seconds / runs - before)
            size = sum(file.stat().st_size for file in (site.folder / "s").iterdir())
            print(f"run {number}: {first}\n  once steered: {second}")
            print(f"  {site.counts().pages} pages so far, in {size / 1e6:.0f} MB", flush=True)
        # A run that ends cleanly cuts off what the last kill left unrecorded.
        with site.crawler([*crawl, *site.flags, "--max-time", "2s", "--timeout", "10s"]) as crawler:
            crawler.wait()

        counts = site.counts()
        run("verify", "s")
        stats = json.loads(run("stats", "s", "--json"))
        with (site.folder / "out").open() as file:
            lines = Counter(json.loads(line)["url"] for line in file)
        assert set(lines.values()) == {1}, lines.most_common(3)
        with ProcessPoolExecutor() as pool:
            files = pool.map(archived, (site.folder / "w").glob("*.warc.gz"))
            assert lines == Counter(url for file in files for url in file)
        assert len(lines) == stats["done"]
        output = (site.folder / "out").stat().st_size
        archive = sum(file.stat().st_size for file in (site.folder / "w").iterdir())
    print(
        f"{len(lines)} pages are saved once each. "
        f"{counts.repeats} were served again after a kill, {counts.robots} robots.txt were "
        f"served, and {counts.too_soon} requests came too soon. {stats['pending']} are pending. "
        f"{stats['failed']} have failed. The output takes {output / 1e6:.0f} MB. "
        f"The store takes {stats['disk_bytes'] / 1e6:.0f} MB, the archive {archive / 1e6:.0f} MB."
    )
    assert counts.too_soon == 0, f"one came after {counts.shortest_gap_ms} ms"
