"""A generated site on loopback, and real Scrapy processes to crawl it."""

import bz2
import csv
import gzip
import io
import json
import lzma
import marshal
import multiprocessing
import os
import pickle
import random
import runpy
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from xml.etree import ElementTree

from seenlog import Store

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
BINARIES = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"), "debug")
TIMEOUT_SECONDS = 240
CONCURRENT_REQUESTS = 16
A, B, C = (f"https://example.com/{name}" for name in "abc")

# Scrapy's cookie handling would download the public suffix list. This leaves it the packaged copy.
os.environ["TLDEXTRACT_PUBLIC_SUFFIX_LIST_URLS"] = ""
os.environ["TLDEXTRACT_CACHE"] = ""
os.environ["no_proxy"] = "*"
os.environ["BROWSER"] = "true"  # For `scrapy view`.
# For the spiders, and for `sitecustomize.py`.
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(HERE), os.getenv("PYTHONPATH")]))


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
    """HTML or the like, in place of the JSON."""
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
        self.base = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def hold(self, *names):
        """Has these pages wait for the gate that it returns."""
        gate = threading.Event()
        for name in names:
            self.pages.setdefault(name, Page()).gate = gate
        return gate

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
            page.gate.wait(TIMEOUT_SECONDS)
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
        kind = "text/html" if page.body else "application/json"
        for header in ({"Content-Type": kind, "Content-Length": len(body)} | page.headers).items():
            self.send_header(*header)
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


class Fork(multiprocessing.get_context("forkserver" if os.name == "posix" else None).Process):
    """`python -m`, as a fork of a process that has imported `preload.py`. It is like a `Popen`."""

    def __init__(self, arguments, folder, log):
        super().__init__(daemon=True)
        self.arguments, self.folder, self.log = list(map(str, arguments)), folder, log
        multiprocessing.set_forkserver_preload(["preload"])
        self.start()

    def run(self):
        os.chdir(self.folder)
        os.environ["TMPDIR"] = str(self.folder)
        for stream in (1, 2):
            os.dup2(os.open(self.log, os.O_WRONLY | os.O_APPEND), stream)
        sys.argv = self.arguments
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)

    def poll(self):
        return self.exitcode

    def wait(self, timeout=TIMEOUT_SECONDS):
        self.join(timeout)
        return self.exitcode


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
        self.forks = True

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
        self.spider.write_text(f"import asyncio, json, os, signal, scrapy, spider\n{source}")

    def reader(self):
        return Store(self.settings["SEENLOG_DIR"], read_only=True)

    def queue(self, listing):
        """The paths of the entries that are "pending", "failed" or "revisits"."""
        with self.reader() as store:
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
        command = ["-m", "scrapy", "runspider", self.spider, *arguments]
        command += ["-a", f"base={self.site.base}", "-a", f"starts={json.dumps(self.starts)}"]
        command += ["-a", f"fault={fault}"]
        if not arguments:
            command += ["-o", self.feed]
        for name, value in settings.items():
            command += ["-s", f"{name}={value}"]
        return self.start_python(*command)

    def start_python(self, *arguments):
        self.log_path = self.folder / f"run-{len(self.processes)}.log"
        with self.log_path.open("wb") as log:
            if self.forks and arguments[0] == "-m":
                process = Fork(arguments[1:], self.folder, self.log_path)
            else:
                command = [sys.executable, *arguments]
                process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)
        self.processes.append(process)
        return process

    def finish(self, *processes, exit_code=0):
        for process in processes:
            assert process.wait(TIMEOUT_SECONDS) == exit_code, self.log

    def python(self, *arguments, exit_code=0):
        """Runs Python to its end, and returns what it printed."""
        self.finish(self.start_python(*arguments), exit_code=exit_code)
        return self.log

    def tool(self, name, *arguments, **options):
        return self.python("-m", "seenlog.scrapy", name, *arguments, **options)

    def fetches(self, *arguments, **options):
        """Crawls to the end, and returns the pages that this run asked for."""
        self.site.log.clear()
        self.run(*arguments, **options)
        return self.site.log

    def start_until(self, condition, *arguments, **options):
        process = self.start(*arguments, **options)
        wait_until(lambda: condition() or process.poll() is not None)
        assert process.poll() is None, f"the crawl ended too soon:\n{self.log}"
        return process

    def join(self, *arguments, **options):
        """Returns once the process has opened the store. A gate must keep it from ending."""
        return self.start_until(lambda: "Crawled 0 pages" in self.log, *arguments, **options)

    def run(self, *arguments, exit_code=0, **options):
        """Crawls to the end, and returns Scrapy's stats."""
        self.finish(process := self.start(*arguments, **options), exit_code=exit_code)
        with suppress(FileNotFoundError):
            return json.loads((self.folder / f"stats-{process.pid}.json").read_text())

    def kill_when(self, condition, *arguments, **options):
        process = self.start_until(condition, *arguments, **options)
        process.kill()
        process.wait()

    def kill_at(self, name, *arguments, **options):
        """Kills a crawl while it fetches this page, once no other is pending."""
        gate = self.site.hold(name)
        log, queue = self.site.log, self.queue
        self.kill_when(lambda: name in log and queue("pending") == [name], *arguments, **options)
        gate.set()

    def kill_after(self, pages, *arguments, **options):
        self.kill_when(lambda: len(self.site.answered) >= pages, *arguments, **options)

    @property
    def log(self):
        return self.log_path.read_text()

    @property
    def items(self):
        return read_items(self.feed)


@contextmanager
def running(code, *arguments):
    """A Python program with its streams in pipes. It ends with its block."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    command = [sys.executable, "-c", f"import os, signal, sys, seenlog\n{code}", *arguments]
    with subprocess.Popen(command, text=True, **pipes) as program:
        try:
            yield program
        finally:
            program.kill()


def python(code, *arguments):
    """Runs a program to its end, and returns its exit code, its output and its errors."""
    with running(code, *arguments) as program:
        output, errors = program.communicate(timeout=TIMEOUT_SECONDS)
    return program.returncode, output, errors


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def records(load, data):
    file = io.BytesIO(data)
    while file.tell() < len(data):
        yield load(file)


READERS = {
    "json": json.loads,
    "jsonl": lambda data: map(json.loads, data.splitlines()),
    "csv": lambda data: csv.DictReader(io.StringIO(data.decode("utf-8-sig"))),
    "xml": lambda data: [{"name": item[0].text} for item in ElementTree.fromstring(data)],
    "pickle": lambda data: records(pickle.load, data),
    "marshal": lambda data: records(marshal.load, data),
}
PACKINGS = {"gz": ("GzipPlugin", gzip), "bz2": ("Bz2Plugin", bz2), "xz": ("LZMAPlugin", lzma)}


def names_in(path):
    _, kind, *packings = path.name.split(".")
    data = PACKINGS[packings[0]][1].decompress(path.read_bytes()) if packings else path.read_bytes()
    return Counter(item["name"] for item in READERS[kind](data))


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
