"""A generated site on loopback, and real Scrapy processes to crawl it."""

import json
import os
import random
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from seenlog import Store

HERE = Path(__file__).parent
TIMEOUT_SECONDS = 240
CONCURRENT_REQUESTS = 16

# Scrapy's cookie handling would download the public suffix list. This leaves it the packaged copy.
os.environ["TLDEXTRACT_PUBLIC_SUFFIX_LIST_URLS"] = ""
os.environ["TLDEXTRACT_CACHE"] = ""


@dataclass
class Page:
    links: list = field(default_factory=list)
    """Paths, or dictionaries of a `url` and other arguments of `Request`."""
    act: str | None = None
    """How the spider is to misbehave on this page."""
    redirect: str | None = None
    statuses: list = field(default_factory=list)
    """What the first requests are answered with. 0 hangs up."""
    gate: threading.Event | None = None
    """The answer waits for this."""
    headers: dict = field(default_factory=dict)
    body: str | None = None
    """In place of the JSON."""
    cookie: str | None = None
    """Without it, the answer is 403, or a redirect to `refusal`."""
    refusal: str | None = None


class Site(ThreadingHTTPServer):
    """Serves `pages` by path, or by "path body" for a POST, and keeps a log."""

    request_queue_size = 128

    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), Handler)
        self.pages = {}
        self.log = []
        self.times = []
        self.answered = set()
        """The pages that have been answered with 200."""
        self.accepted = set()
        self.unread = set()
        """The connections that may hold a request which is not in the log yet."""
        self.base = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def process_request(self, request, client_address):
        self.unread.add(request)
        self.accepted.add(client_address)
        super().process_request(request, client_address)

    def shutdown_request(self, request):
        super().shutdown_request(request)
        self.unread.discard(request)

    def clear_log_after_kill(self):
        """Waits for what the dead crawler had sent, or that would pass for the next one's."""
        self.accepted.clear()
        # Connections are accepted in order, so this one comes after all of the crawler's.
        with socket.create_connection(self.server_address) as last:
            wait_until(lambda: last.getsockname() in self.accepted)
        wait_until(lambda: not self.unread)
        self.log.clear()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exc_info()[1], ConnectionError):  # Killed crawlers hang up.
            super().handle_error(request, client_address)

    @property
    def hits(self):
        return Counter(self.log)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.answer(self.path)

    def do_POST(self):
        self.answer(f"{self.path} {self.rfile.read(int(self.headers['Content-Length'])).decode()}")

    def answer(self, name):
        self.server.times.append(time.monotonic())
        self.server.log.append(name)
        page = self.server.pages.get(name, Page())
        if page.gate:
            self.server.unread.discard(self.connection)
            page.gate.wait(TIMEOUT_SECONDS)
            self.server.unread.add(self.connection)
        status = page.statuses.pop(0) if page.statuses else 302 if page.redirect else 200
        if status == 0:
            self.close_connection = True
            return
        location = page.redirect
        cookies = self.headers.get("Cookie", "").split("; ")
        if page.cookie and page.cookie not in cookies and status < 500:
            status, location = 302 if page.refusal else 403, page.refusal
        if status == 200:
            self.server.answered.add(name)
        body = page.body or json.dumps({"name": name, "links": page.links, "act": page.act})
        body = body.encode()
        self.send_response(status)
        if location:
            self.send_header("Location", location)
        for header in ({"Content-Type": "application/json"} | page.headers).items():
            self.send_header(*header)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def generate(count):
    """A tree with cross links, redirects, pages that answer 503 once, POSTs and 300 links on one.

    Returns the pages, and the names of those that give an item.
    """
    chance = random.Random(count)
    pages = {f"/{n}": Page(statuses=[503] * (n % 37 == 5)) for n in range(count)}
    for n in range(1, count):
        parent = 3 if 3 < n <= 303 else chance.randrange(max(0, n - 40), n)
        link = f"/{n}"
        if n % 23 == 0:
            link = f"/old/{n}"
            pages[link] = Page(redirect=f"/{n}")
        elif n % 3 == 0:
            pages[f"/{chance.randrange(n, count)}"].links.append(link)
        pages[f"/{parent}"].links.append(link)
    for n in range(7, count, 100):
        pages[f"/{n}"].links.append({"url": "/form", "method": "POST", "body": f"n={n}"})
        pages[f"/form n={n}"] = Page()
    return pages, {name for name, page in pages.items() if not page.redirect}


class Crawl:
    """Runs `spider.py` in a folder, as often as asked."""

    def __init__(self, site, folder):
        self.site = site
        self.folder = folder
        self.store = folder / "crawl.seen"
        self.feed = folder / "items.jsonl"
        self.spider = HERE / "spider.py"
        self.starts = ["/0"]
        self.settings = {"SCHEDULER": "seenlog.scrapy.Scheduler", "SEENLOG_DIR": self.store}
        self.processes = []

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for process in self.processes:
            process.kill()
            process.wait()

    def use_stock_scheduler(self):
        self.settings = {"JOBDIR": self.folder / "job"}

    def use_spider(self, source):
        self.spider = self.folder / "own_spider.py"
        self.spider.write_text(source)

    def queue(self, listing):
        """The paths of the entries that are "pending", "failed" or "revisits"."""
        with Store(self.store, read_only=True) as store:
            entries = getattr(store, listing)()
            return sorted(entry.url.removeprefix(self.site.base) for entry in entries)

    def start(self, *arguments, fault="", **settings):
        settings = {
            "TELNETCONSOLE_ENABLED": False,
            "REMOTE_CONTROL_ENABLED": False,
            "CONCURRENT_REQUESTS": CONCURRENT_REQUESTS,
            "LOG_LEVEL": "INFO",
            **self.settings,
            **settings,
        }
        command = [sys.executable, "-m", "scrapy", "runspider", self.spider, *arguments]
        command += ["-a", f"base={self.site.base}", "-a", f"starts={json.dumps(self.starts)}"]
        command += ["-a", f"fault={fault}"]
        if not arguments:
            command += ["-o", self.feed]
        for name, value in settings.items():
            command += ["-s", f"{name}={value}"]
        self.log_path = self.folder / f"run-{len(self.processes)}.log"
        with self.log_path.open("wb") as log:
            process = subprocess.Popen(command, cwd=self.folder, env=environment(), stderr=log)
        self.processes.append(process)
        return process

    def run(self, *arguments, exit_code=0, **options):
        """Crawls to the end, and returns Scrapy's stats."""
        process = self.start(*arguments, **options)
        assert process.wait(TIMEOUT_SECONDS) == exit_code, self.log
        with suppress(FileNotFoundError):
            return json.loads((self.folder / f"stats-{process.pid}.json").read_text())

    def kill_when(self, condition, *arguments, **options):
        process = self.start(*arguments, **options)
        wait_until(lambda: condition() or process.poll() is not None)
        assert process.poll() is None, f"the crawl ended before it could be killed:\n{self.log}"
        process.kill()
        process.wait()

    @property
    def log(self):
        return self.log_path.read_text()

    @property
    def items(self):
        return read_items(self.feed)


def environment():
    """With this folder on the path, for its spiders and for `sitecustomize.py`."""
    path = os.pathsep.join(filter(None, [str(HERE), os.getenv("PYTHONPATH")]))
    return {**os.environ, "no_proxy": "*", "PYTHONPATH": path}


def read_items(feed):
    """The names in a feed's whole lines: the last may be on its way."""
    lines = feed.read_text().split("\n")[:-1] if feed.exists() else []
    return Counter(json.loads(line)["name"] for line in lines)


def once(*names):
    return dict.fromkeys(names, 1)


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.002)
