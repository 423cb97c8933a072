"""Sets `seenlog crawl` beside wget, wget2 and Scrapy, and measures `work --json`. Linux only.

    python3 benches/crawl.py SEENLOG speed     # needs nginx, wget, wget2 and Scrapy
    python3 benches/crawl.py SEENLOG pages     # which pages it and wget find
    python3 benches/crawl.py SEENLOG worker    # a Python worker that has nothing to fetch
    python3 benches/crawl.py SEENLOG refused   # nine links of ten out of scope, by history
    python3 benches/crawl.py SEENLOG memory    # up to a million generated pages

SEENLOG is a release build. The site is the Rust documentation that rustup installs.
"""

import argparse
import os
import re
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

# Not 127.0.0.1, to which the documentation's own examples link.
ADDRESS = "127.0.0.77"
FAST = ["--delay", "0", "--per-host", "256"]
# Some pages show images from the internet, where no contender may go.
CONFINED = ["--block", "https://*", "--resolve", f"*={ADDRESS}"]
PEERS = ["seenlog-lines", "wget", "wget2", "scrapy", "scrapy-tuned"]

NGINX = """
daemon off; master_process off; pid {folder}/nginx.pid; events {{}}
http {{
    types {{ text/html html; text/css css; text/javascript js; }}
    log_format pages '$status $request_uri';
    access_log {folder}/access.log pages;
    sendfile on; keepalive_requests 1000000;
    server {{ listen {address}:{port}; {locations} }}
}}
"""

SPIDER = """
import scrapy
from scrapy.linkextractors import LinkExtractor

class Spider(scrapy.Spider):
    name = "site"
    custom_settings = dict(COOKIES_ENABLED=False, TELNETCONSOLE_ENABLED=False, LOG_LEVEL="ERROR",
                           ROBOTSTXT_OBEY=True, CONCURRENT_REQUESTS_PER_DOMAIN=16, DOWNLOAD_DELAY=0,
                           REMOTE_CONTROL_ENABLED=False)
    allowed_domains = [{address!r}]
    start_urls = [{url!r}]
    links = LinkExtractor(allow={prefix!r})
    tuned, seen = False, set()

    def parse(self, response):
        if isinstance(response, scrapy.http.HtmlResponse):
            yield from response.follow_all(self.find_links(response))

    def find_links(self, response):
        if not self.tuned:
            return self.links.extract_links(response)
        hrefs = response.selector.root.xpath("//a/@href", smart_strings=False)
        urls = set(map(response.urljoin, {{href.partition("#")[0] for href in hrefs}}))
        new = [url for url in urls - self.seen if url.startswith(self.start_urls[0])]
        self.seen.update(new)
        return new
"""

WORKER = """
import json, sys
for line in sys.stdin:
    print(json.dumps({"output": {"url": json.loads(line)["url"]}}), flush=True)
"""


@contextmanager
def nginx(locations: str) -> Iterator[tuple[str, Path]]:
    """Yields the server's URL and its log."""
    with socket.create_server((ADDRESS, 0)) as probe:
        port = probe.getsockname()[1]
    with TemporaryDirectory() as folder:
        config = Path(folder, "nginx.conf")
        text = NGINX.format(folder=folder, address=ADDRESS, port=port, locations=locations)
        config.write_text(text)
        with subprocess.Popen(["nginx", "-e", "/dev/null", "-c", config]) as server:
            try:
                while not Path(folder, "nginx.pid").exists():
                    assert server.poll() is None, "nginx did not start"
                    time.sleep(0.01)
                yield f"http://{ADDRESS}:{port}/", Path(folder, "access.log")
            finally:
                server.terminate()


def rust_documentation(without: str) -> str:
    sysroot = subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip()
    root = Path(sysroot, "share/doc/rust/html")
    # Its sitemap is on the internet, where no contender may go.
    robots = re.sub("Sitemap:.*", "", (root / "robots.txt").read_text())
    return (
        f"root {root}; location = /robots.txt {{ return 200 '{robots}'; }}"
        f"location ~ ^/({without})/ {{ return 404; }}"
    )


def contenders(seenlog: str, url: str) -> dict[str, list[str]]:
    wget = ["-q", "-r", "-l", "inf", "--no-proxy", url]
    scrapy = [sys.executable, "-m", "scrapy", "runspider", "spider.py"]
    return {
        "seenlog": [seenlog, "crawl", "s", url, "--warc", "w", "--requisites", *FAST, *CONFINED],
        "seenlog-lines": [seenlog, "crawl", "s", url, "--output", "out", *FAST],
        "wget": ["wget", *wget, "--warc-file=w", "--delete-after"],
        "wget2": ["wget2", "-q", "-r", "-l", "0", "--no-proxy", url],
        "scrapy": scrapy,
        "scrapy-tuned": [*scrapy, "-a", "tuned=1"],
    }


def crawl(command: list[str], url: str, log: Path) -> tuple[float, set[str], int]:
    """The seconds that it took, the pages that it was sent, and the size of its WARC files."""
    log.write_text("")
    with TemporaryDirectory() as folder:
        spider = SPIDER.format(url=url, address=ADDRESS, prefix="^" + re.escape(url))
        Path(folder, "spider.py").write_text(spider)
        started = time.perf_counter()
        # wget exits with 8 if it has met a 404.
        ended = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        seconds = time.perf_counter() - started
        assert ended.returncode in (0, 8), ended.stderr
        size = sum(file.stat().st_size for file in Path(folder).rglob("*.warc.gz"))
    pages = {line[4:] for line in log.read_text().splitlines() if line.startswith("200 ")}
    return seconds, pages, size


def speed(seenlog: str, without: str, runs: int, peers: list[str]) -> None:
    with nginx(rust_documentation(without)) as (url, log):
        rates: dict[str, float] = {}
        commands = contenders(seenlog, url)
        crawl(commands["seenlog"], url, log)  # Brings the site into the page cache.
        for name in ("seenlog", *peers):
            times = runs if name.startswith(("seenlog", "wget2")) else 1
            results = [crawl(commands[name], url, log) for _ in range(times)]
            seconds, (_, pages, size) = statistics.median(run[0] for run in results), results[0]
            rates[name] = len(pages) / seconds
            print(
                f"{name}: {len(pages)} pages in {seconds:.2f} s, {rates[name]:.0f} a second, "
                f"{size / 1e6:.1f} MB of WARC; seenlog is {rates['seenlog'] / rates[name]:.1f}x",
                flush=True,
            )


def compare_pages(seenlog: str, without: str) -> None:
    with nginx(rust_documentation(without)) as (url, log):
        commands = contenders(seenlog, url)
        ours, theirs = (crawl(commands[name], url, log)[1] for name in ("seenlog", "wget"))
    print(f"both: {len(ours & theirs)}")
    for name, only in (("seenlog", ours - theirs), ("wget", theirs - ours)):
        print(f"only {name}: {len(only)}", *sorted(only), sep="\n    ")


def worker(seenlog: str, runs: int, pages: int = 100_000) -> None:
    urls = "".join(f"https://host{n % 100}.example/{n}\n" for n in range(pages))
    for jobs in ("1", "4"):
        seconds = []
        for _ in range(runs):
            with TemporaryDirectory() as folder:
                subprocess.run(
                    [seenlog, "push", "s"], cwd=folder, input=urls, text=True, check=True
                )
                work = [seenlog, "work", "s", "--json", "-j", jobs, "--output", "out", "--"]
                started = time.perf_counter()
                subprocess.run([*work, sys.executable, "-c", WORKER], cwd=folder, check=True)
                seconds.append(time.perf_counter() - started)
                assert len(Path(folder, "out").read_text().splitlines()) == pages
        print(f"-j {jobs}: {pages / statistics.median(seconds):.0f} pages a second")


def refused(seenlog: str, digits: int, runs: int) -> None:
    """A tree of pages with ten links that are followed, and ninety that lead to other sites."""
    inner = "".join(f"<a href=/p/${{page}}{digit}>" for digit in range(10))
    siblings = "".join(f"<a href=/p/${{parent}}{digit}>" for digit in range(10))

    def outer(own: int) -> str:
        """Of the ninety, so many are the page's own, and the others are on every page."""
        names = ("${page}" if n < own else "" for n in range(90))
        return "".join(f"<a href=//site{n}.test/{name}>" for n, name in enumerate(names))

    for title, own in (("on every page", 0), ("a tenth of them new", 9), ("all of them new", 90)):
        locations = (
            "default_type text/html; location = /robots.txt { return 404; }"
            f"location ~ '^/p/(?<page>\\d{{0,{digits - 1}}})$' "
            f"{{ return 200 '{inner}{outer(own)}'; }}"
            f"location ~ '^/p/(?<page>(?<parent>\\d*)\\d)$' "
            f"{{ return 200 '<p>$request_id{siblings}{outer(own)}'; }}"
        )
        with nginx(locations) as (url, log):
            command = [seenlog, "crawl", "s", f"{url}p/", "--warc", "w", *FAST, *CONFINED]
            rates: list[list[float]] = [[], []]
            for _ in range(runs):
                for own_rates, flags in zip(rates, ([], ["--no-history"]), strict=True):
                    seconds, pages, _ = crawl([*command, *flags], url, log)
                    own_rates.append(len(pages) / seconds)
        kept, unkept = map(statistics.median, rates)
        print(
            f"refused links {title}: {len(pages)} pages, {kept:.0f} a second with a history and "
            f"{unkept:.0f} without, which is {kept / unkept:.2f}",
            flush=True,
        )


def memory(seenlog: str, budget: str) -> None:
    # The pages /p/0 to /p/999999 and all their shorter beginnings: 1,111,111 in a tree.
    links = "".join(f"<a href=/p/${{page}}{digit}>" for digit in range(10))
    locations = (
        "default_type text/html; location = /robots.txt { return 404; }"
        f"location ~ '^/p/(?<page>\\d{{0,5}})$' {{ return 200 '{links}'; }}"
        "location / { return 200 'the end of $uri'; }"
    )
    with nginx(locations) as (url, _), TemporaryDirectory() as folder:
        command = [seenlog, "crawl", "s", f"{url}p/", "--memory", budget, "--max-pages", "1M"]
        command += ["--warc", "w", "--output", "out", *FAST]
        output = Path(folder, "out")
        output.touch()
        with subprocess.Popen(command, cwd=folder) as crawler, output.open("rb") as lines:
            pages = peak = 0
            while crawler.poll() is None:
                status = Path(f"/proc/{crawler.pid}/status").read_text()
                peak = max([peak, *map(int, re.findall(r"RssAnon:\s*(\d+)", status))])
                before, pages = pages, pages + lines.read().count(b"\n")
                if pages // 100_000 > before // 100_000:
                    print(f"{pages} pages: at most {peak / 1024:.0f} MiB so far", flush=True)
                time.sleep(0.05)
        assert crawler.returncode == 0


def main() -> None:
    os.environ["no_proxy"] = os.environ["NO_PROXY"] = "*"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seenlog", type=lambda path: str(Path(path).resolve()))
    parser.add_argument("row", choices=["speed", "pages", "worker", "refused", "memory"])
    parser.add_argument("--without", default="core|src", help="folders of the site to leave out")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--memory", default="32MiB")
    parser.add_argument("--digits", type=int, default=4, help="4 makes 11,111 pages for `refused`")
    arguments = parser.parse_args()
    if arguments.row == "speed":
        speed(arguments.seenlog, arguments.without, arguments.runs, arguments.peers)
    elif arguments.row == "pages":
        compare_pages(arguments.seenlog, arguments.without)
    elif arguments.row == "worker":
        worker(arguments.seenlog, arguments.runs)
    elif arguments.row == "refused":
        refused(arguments.seenlog, arguments.digits, arguments.runs)
    else:
        memory(arguments.seenlog, arguments.memory)


if __name__ == "__main__":
    main()
