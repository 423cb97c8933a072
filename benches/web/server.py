"""Starts the synthetic web, and watches a crawler at work on it."""

import os
import re
import resource
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from ipaddress import IPv4Address
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
FIRST_ADDRESS = IPv4Address("127.1.0.0")


class Counts(NamedTuple):
    pages: int
    """Different pages that were served."""
    repeats: int
    robots: int
    too_soon: int
    bytes: int
    shortest_gap_ms: int
    """Of the requests that came too soon."""


def build(crate: Path, name: str) -> Path:
    target = Path(os.environ.get("CARGO_TARGET_DIR", HERE / "target"))
    build = ["cargo", "build", "--quiet", "--release", "--target-dir", str(target)]
    subprocess.run(build, cwd=crate, check=True)
    return target / "release" / name


def processor_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def mebibytes(pid: int, field: str) -> float:
    """A field of the process's status, such as `VmHWM`. It is 0 once the process has ended."""
    found = re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0


@dataclass
class Web:
    folder: Path
    """Where crawlers run. It has the file `seeds`."""
    process: subprocess.Popen[str]
    flags: list[str]
    """What seenlog needs in order to find and trust the hosts."""

    def counts(self) -> Counts:
        assert self.process.stdin and self.process.stdout
        print(file=self.process.stdin, flush=True)
        return Counts(*map(int, self.process.stdout.readline().split()))

    @contextmanager
    def crawler(self, command: list[str]) -> Iterator[subprocess.Popen[bytes]]:
        """It is killed at the end of the block."""
        with (
            (self.folder / "stdout").open("ab") as output,
            (self.folder / "stderr").open("ab") as errors,
            subprocess.Popen(command, cwd=self.folder, stdout=output, stderr=errors) as crawler,
        ):
            try:
                yield crawler
            finally:
                crawler.kill()

    def errors(self) -> str:
        return (self.folder / "stderr").read_text()


@contextmanager
def web(hosts: int, flags: str, tls: bool = False) -> Iterator[Web]:
    sysroot = subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip()
    command = [str(build(HERE, "seenlog-web")), "--hosts", str(hosts), *flags.split()]
    command += ["--bodies", f"{sysroot}/share/doc/rust/html"]
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    with TemporaryDirectory() as name:
        folder = Path(name)
        if tls:
            request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
            request += " -subj /CN=web.test -addext subjectAltName=DNS:*.web.test -keyout -"
            pem = subprocess.run(request.split(), capture_output=True, check=True).stdout
            (folder / "web.pem").write_bytes(pem)
            command += ["--tls", str(folder / "web.pem")]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as server:
            assert server.stdout
            port, dns_port = server.stdout.readline().split()
            sites = (
                f"https://h{host}.web.test" if tls else f"http://{FIRST_ADDRESS + host}"
                for host in range(hosts)
            )
            (folder / "seeds").write_text("".join(f"{site}:{port}/p/0\n" for site in sites))
            trust = ["--dns", f"127.0.0.1:{dns_port}", "--ca-cert", "web.pem"]
            yield Web(folder, server, trust if tls else [])


@dataclass
class Stretch:
    """What a crawler did in a stretch of time."""

    pages: int
    seconds: float
    processor_seconds: float
    server_seconds: float
    peak_mebibytes: float
    """Since the crawler began, with the files that it has mapped."""
    anonymous_mebibytes: float
    """The peak in this stretch, without those."""
    too_soon: int

    @property
    def rate(self) -> float:
        return self.pages / self.seconds

    def __str__(self) -> str:
        cores = (os.cpu_count() or 1) * self.seconds
        return (
            f"{self.rate:.0f} pages a second in {self.peak_mebibytes:.0f} MiB "
            f"({self.anonymous_mebibytes:.0f} anonymous), "
            f"{self.pages / self.processor_seconds:.0f} a second of processor, "
            f"{self.too_soon} too soon; of the cores it took {self.processor_seconds / cores:.0%} "
            f"and the server {self.server_seconds / cores:.0%}"
        )


def watch(web: Web, pid: int, seconds: float, pages: float = float("inf")) -> Stretch:
    """For so long, or until the web has served so many pages."""

    def sample() -> tuple[Counts, float, float, float]:
        clocks = time.monotonic(), processor_seconds(pid), processor_seconds(web.process.pid)
        return web.counts(), *clocks

    first = last = sample()
    anonymous = 0.0
    while last[1] - first[1] < seconds and last[0].pages < pages:
        time.sleep(0.1)
        assert mebibytes(pid, "VmHWM"), f"the crawler has ended:\n{web.errors()[-2000:]}"
        last, anonymous = sample(), max(anonymous, mebibytes(pid, "RssAnon"))
    spans = (last[1] - first[1], last[2] - first[2], last[3] - first[3])
    peaks = mebibytes(pid, "VmHWM"), anonymous
    return Stretch(last[0].pages - first[0].pages, *spans, *peaks, last[0].too_soon)
