"""Measures `seenlog crawl` on a synthetic web of many hosts. Linux only.

    python3 benches/web/main.py SEENLOG wide    # 2,000 hosts, beside Scrapy, wget2 and spider
    python3 benches/web/main.py SEENLOG dead    # 100,000 hosts over TLS, and then a tenth dead
    python3 benches/web/main.py SEENLOG large   # pages of 230 KB, to WARC
    python3 benches/web/main.py SEENLOG huge    # 200 responses of 60 MB at once
    python3 benches/web/main.py SEENLOG long    # an hour, killed and steered

SEENLOG is a release build. The bodies are from the Rust documentation that rustup installs.
"""

import argparse
import os
import time
from pathlib import Path

import peers
from endurance import endure
from server import Web, mebibytes, watch, web

WARM_UP_SECONDS = 10


def crawl(seenlog: str, site: Web, flags: str = "") -> list[str]:
    return [seenlog, "crawl", "s", "--seeds", "seeds", *site.flags, *flags.split()]


def wide(seenlog: str, seconds: float, others: list[str]) -> None:
    rates = {}
    for name in ("seenlog", "seenlog --warc w", *others):
        with web(2000, "--pages 1000") as site:
            program, _, flags = name.partition(" ")
            is_own = program == "seenlog"
            command = crawl(seenlog, site, flags) if is_own else peers.command(name, site.folder)
            with site.crawler(command) as crawler:
                time.sleep(WARM_UP_SECONDS)
                stretch = watch(site, crawler.pid, seconds)
        rates[name] = stretch.rate
        print(f"{name}: {stretch}; seenlog is {rates['seenlog'] / stretch.rate:.2f}x", flush=True)


def dead(seenlog: str, hosts: int, pages: int = 2) -> None:
    """From the start until all but a hundredth of the live hosts' pages are served."""
    rates = []
    for flags, live in (("", hosts), ("--dead", hosts - hosts // 10)):
        with (
            web(hosts, f"--pages {pages} --spread {flags}", tls=True) as site,
            site.crawler(crawl(seenlog, site)) as crawler,
        ):
            stretch = watch(site, crawler.pid, 3600, 0.99 * live * pages)
        rates.append(stretch.rate)
        print(f"{hosts - live} of {hosts} hosts dead: {stretch}", flush=True)
    print(f"with the dead hosts it has {rates[1] / rates[0]:.2f} of the rate")


def large(seenlog: str, seconds: float) -> None:
    with web(2000, "--pages 1000 --size 230000") as site:
        with site.crawler(crawl(seenlog, site, "--warc w")) as crawler:
            time.sleep(WARM_UP_SECONDS)
            stretch = watch(site, crawler.pid, seconds)
            crawler.terminate()
            crawler.wait()
        counts = site.counts()
        packed = sum(file.stat().st_size for file in site.folder.glob("w/*.warc.gz"))
    size, share = counts.bytes / counts.pages, packed / counts.bytes
    print(f"{stretch}; {size:.0f} B a page, packed to {share:.2%}")


def huge(seenlog: str, hosts: int) -> None:
    with web(hosts, "--pages 1 --file-size 60000000") as site:
        started, peak, anonymous = time.monotonic(), 0.0, 0.0
        with site.crawler(crawl(seenlog, site, "--warc w")) as crawler:
            while crawler.poll() is None:
                peak = max(peak, mebibytes(crawler.pid, "VmHWM"))
                anonymous = max(anonymous, mebibytes(crawler.pid, "RssAnon"))
                time.sleep(0.02)
        assert crawler.returncode == 0 and f"{hosts} done, 0 failed" in site.errors(), site.errors()
    print(
        f"{hosts} responses in {time.monotonic() - started:.0f} s, in {peak:.0f} MiB with the "
        f"files that were mapped and {anonymous:.0f} MiB without"
    )


def main() -> None:
    os.environ["no_proxy"] = os.environ["NO_PROXY"] = "*"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seenlog", type=lambda path: str(Path(path).resolve()))
    parser.add_argument("row", choices=["wide", "dead", "large", "huge", "long"])
    parser.add_argument("--peers", nargs="*", choices=peers.PEERS, default=peers.PEERS)
    parser.add_argument("--seconds", type=float, help="30, or 3,600 for `long`")
    parser.add_argument("--hosts", type=int, help="100,000 for `dead`, and 200 for `huge`")
    arguments = parser.parse_args()
    if arguments.row == "wide":
        wide(arguments.seenlog, arguments.seconds or 30, arguments.peers)
    elif arguments.row == "dead":
        dead(arguments.seenlog, arguments.hosts or 100_000)
    elif arguments.row == "large":
        large(arguments.seenlog, arguments.seconds or 30)
    elif arguments.row == "huge":
        huge(arguments.seenlog, arguments.hosts or 200)
    else:
        endure(arguments.seenlog, arguments.seconds or 3600)


if __name__ == "__main__":
    main()
