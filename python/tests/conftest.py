import os
import signal
import subprocess

import pytest
from harness import BINARIES, Crawl, Site, free_port, wait_until

from seenlog import Store

# A shell starts a background job with SIGINT ignored, and Python leaves it so.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """The tests wait for rests and time-outs about as long as they work."""
    return 2 * os.cpu_count()


@pytest.fixture
def site():
    with Site() as site:
        yield site


@pytest.fixture
def crawl(site, tmp_path):
    with Crawl(site, tmp_path) as crawl:
        yield crawl


@pytest.fixture(scope="session")
def command():
    """Runs the `seenlog` command, and returns the lines that it prints."""
    binary = BINARIES / "seenlog"
    assert binary.exists(), f"{binary} is missing: run `cargo build`, or python/check"

    def run(*arguments, input=""):
        result = subprocess.run([binary, *arguments], input=input, text=True, capture_output=True)
        assert result.returncode == 0, result.stderr
        return result.stdout.splitlines()

    return run


class Server:
    """A redis-server of the test's own, on loopback."""

    password = "hunter2"

    def __init__(self, folder, appendonly="yes"):
        self.port = free_port()
        self.address = f"redis://:{self.password}@127.0.0.1:{self.port}/0#crawl"
        log = folder / "redis.log"
        log.touch()
        flags = (
            f"--bind 127.0.0.1 --port {self.port} --appendonly {appendonly} --logfile {log.name}"
        )
        command = ["redis-server", *flags.split(), "--requirepass", self.password]
        self.process = subprocess.Popen(command, cwd=folder)
        wait_until(lambda: "Ready to accept" in log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, log.read_text()

    def stop(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def server(request, tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("redis"), **getattr(request, "param", {}))
    yield server
    server.stop()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "crawl.seen"


@pytest.fixture(params=["embedded", "fleet"])
def location(request, path):
    return path if request.param == "embedded" else request.getfixturevalue("server").address


@pytest.fixture
def store(path):
    with Store(path) as store:
        yield store


@pytest.fixture(params=["fleet", "folder"])
def shared(request, crawl):
    """The crawl, on a store that processes can share."""
    crawl.settings["SEENLOG_SHARED"] = request.param == "folder"
    if request.param == "fleet":
        crawl.settings["SEENLOG_DIR"] = request.getfixturevalue("server").address
    return crawl
