"""Counts the fetches that a crawler needs for a site's real pages. Linux only.

    python3 benches/traps/main.py SEENLOG FOLDER applications --peers wget OLD_SEENLOG
    python3 benches/traps/main.py SEENLOG FOLDER traps honest
    python3 benches/traps/main.py SEENLOG FOLDER rust-docs --peers plain

The applications are Debian's mediawiki, dokuwiki, cgit, gitweb and fossil, with php-cli,
php-sqlite3 and libcgi-pm-perl. FOLDER keeps their data from run to run. The peer `plain` is SEENLOG
with --no-patterns. It fails if SEENLOG ends without a real page, holds any of an honest site, or
does not end in a trap.
"""

import argparse
import functools
import json
import mimetypes
import os
import subprocess
import sys
import threading
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import unquote, urlsplit

from applications import APPLICATIONS
from model import HOST, NOT_FOUND, Response, Site
from synthetic import HONEST, TRAPS

GROUPS = {"applications": list(APPLICATIONS), "traps": list(TRAPS), "honest": list(HONEST)}


@dataclass
class Crawl:
    site: Site
    most_waste: int
    stops_when_whole: bool
    fetches: int = 0
    # Each real page, and the fetch that first brought it.
    found: dict[Hashable, int] = field(default_factory=dict)
    is_stopped: bool = False
    held: int = 0
    seconds: float = 0

    def count(self, path: str, status: int) -> None:
        if self.is_stopped or path == "/robots.txt":
            return
        self.fetches += 1
        if status == 200 and (page := self.site.identify(path)) is not None:
            self.found.setdefault(page, self.fetches)
        is_whole = len(self.found) == self.site.real_pages and self.stops_when_whole
        if is_whole or self.fetches - len(self.found) >= self.most_waste:
            self.is_stopped = True

    def fetches_for(self, percent: int) -> str:
        needed = -(-self.site.real_pages * percent // 100) or len(self.found)
        return f"{sorted(self.found.values())[needed - 1]:,}" if len(self.found) >= needed else "-"


@contextmanager
def serving(crawl: Crawl) -> Iterator[str]:
    """Yields the site's origin."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version, wbufsize, disable_nagle_algorithm = "HTTP/1.1", -1, True

        def do_GET(self) -> None:
            response = crawl.site.answer(self.path)
            target = urlsplit(response.headers.get("Location", ""))
            response = response if target.netloc in ("", HOST) else NOT_FOUND
            crawl.count(self.path, response.status)
            body = response.body.replace(f"http://{HOST}".encode(), origin.encode())
            self.send_response(response.status)
            for name, value in response.headers.items():
                self.send_header(name, value.replace(f"http://{HOST}", origin))
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            pass

    class Server(ThreadingHTTPServer):
        def handle_error(self, *arguments: Any) -> None:
            # wget breaks connections as it goes, and so does any crawler that is stopped.
            if not isinstance(sys.exc_info()[1], ConnectionError):
                super().handle_error(*arguments)

    with Server(("127.0.0.1", 0), Handler) as server:
        origin = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield origin
        server.shutdown()


def command_of(crawler: str, seenlog: str, seed: str) -> list[str]:
    if crawler == "wget":
        return ["wget", "-q", "-r", "-l", "inf", "-nd", "--delete-after", "--no-proxy", seed]
    program = [seenlog, "crawl", "--no-patterns"] if crawler == "plain" else [crawler, "crawl"]
    flags = ["--delay", "0", "--durability", "process", "--resolve", "*=127.0.0.1"]
    return [*program, "s", seed, *flags]


def run(crawler: str, seenlog: str, crawl: Crawl) -> Crawl:
    with serving(crawl) as origin, TemporaryDirectory() as folder:
        command = command_of(crawler, seenlog, origin + crawl.site.seed)
        with Path(folder, "errors").open("w+") as errors:
            child = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=errors)
            while not crawl.is_stopped and not has_ended(child):
                time.sleep(0.05)
            if crawl.is_stopped:
                os.kill(child.pid, 9)
            usage = os.wait4(child.pid, 0)[2]
            child.returncode, crawl.seconds = 0, usage.ru_utime + usage.ru_stime
            errors.seek(0)
            assert crawl.fetches, errors.read()
        if crawler == seenlog:
            stats = subprocess.check_output([seenlog, "stats", "s", "--json"], cwd=folder)
            crawl.held = json.loads(stats)["held"]
    return crawl


def has_ended(child: subprocess.Popen[bytes]) -> bool:
    """It is not reaped, so that its processor time can still be asked for."""
    return os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None


def rust_documentation() -> Site:
    """Every file counts as real, and how many can be reached is not known."""
    sysroot = subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip()

    def answer(path: str) -> Response:
        name = unquote(urlsplit(path).path) + "index.html" * path.endswith("/")
        file = Path(sysroot, "share/doc/rust/html", name.lstrip("/"))
        # Its robots.txt names a sitemap on the internet.
        if path == "/robots.txt" or not file.is_file():
            return NOT_FOUND
        media_type = mimetypes.guess_type(file)[0] or "application/octet-stream"
        return Response(file.read_bytes(), 200, {"Content-Type": media_type})

    return Site(answer, lambda path: path, 0)


@contextmanager
def site_named(name: str, folder: Path) -> Iterator[Site]:
    if name not in APPLICATIONS:
        yield (TRAPS | HONEST | {"rust-docs": rust_documentation})[name]()
        return
    (folder / name).mkdir(parents=True, exist_ok=True)
    with APPLICATIONS[name](folder / name) as site:
        site.answer = functools.cache(site.answer)
        yield site


def trial(name: str, arguments: argparse.Namespace) -> bool:
    """Prints a row for each crawler, and returns whether SEENLOG kept its promises."""
    crawls = []
    with site_named(name, arguments.folder) as site:
        for crawler in (arguments.seenlog, *arguments.peers):
            crawl = Crawl(site, arguments.most_waste, name in APPLICATIONS)
            crawls.append(run(crawler, arguments.seenlog, crawl))
            cells = [
                name,
                Path(crawler).name,
                f"{len(crawl.found):,}" + f" of {site.real_pages:,}" * (site.real_pages > 0),
            ]
            cells += [crawl.fetches_for(95), crawl.fetches_for(100)]
            cells += [f"{crawl.fetches:,}" + ", stopped" * crawl.is_stopped, f"{crawl.held:,}"]
            print("|", " | ".join(cells), f"| {crawl.seconds:.1f} s |", flush=True)
    own, *others = crawls
    if name in APPLICATIONS and own.is_stopped:
        return True
    has_all = len(own.found) >= site.real_pages and all(
        own.found.keys() >= it.found.keys() for it in others
    )
    return has_all and not own.is_stopped and (own.held == 0 or name in TRAPS)


def main() -> None:
    os.environ["no_proxy"] = "*"

    def program(name: str) -> str:
        return name if name in ("wget", "plain") else str(Path(name).resolve())

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seenlog", type=program)
    parser.add_argument("folder", type=lambda path: Path(path).resolve())
    parser.add_argument(
        "sites", nargs="+", choices=[*GROUPS, *APPLICATIONS, *TRAPS, *HONEST, "rust-docs"]
    )
    parser.add_argument("--peers", nargs="*", type=program, default=[])
    parser.add_argument("--most-waste", type=int, default=5000, help="other fetches before a stop")
    arguments = parser.parse_args()
    print("| site | crawler | real pages | 95% at | all at | fetches | held | processor |")
    print("| --- " * 8 + "|")
    names = [name for group in arguments.sites for name in GROUPS.get(group, [group])]
    broken = [name for name in names if not trial(name, arguments)]
    sys.exit(f"not as promised: {', '.join(broken)}" if broken else 0)


if __name__ == "__main__":
    main()
