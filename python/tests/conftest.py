import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from harness import Crawl, Site, wait_until


@pytest.fixture(autouse=True, scope="session")
def ctrl_c_is_heard():
    """A shell starts a background job with SIGINT ignored, and Python leaves it so."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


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
    target = Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).parents[2] / "target"))
    binary = target / "debug" / "seenlog"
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
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.address = f"redis://:{self.password}@127.0.0.1:{self.port}/0#crawl"
        log = folder / "redis.log"
        log.touch()
        settings = {
            "bind": "127.0.0.1",
            "port": self.port,
            "dir": folder,
            "logfile": log,
            "appendonly": appendonly,
            "requirepass": self.password,
        }
        flags = [str(part) for name, value in settings.items() for part in (f"--{name}", value)]
        self.process = subprocess.Popen(["redis-server", *flags])
        wait_until(lambda: "Ready to accept" in log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, log.read_text()

    def stop(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("redis"))
    yield server
    server.stop()


@pytest.fixture
def volatile_server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("redis"), appendonly="no")
    yield server
    server.stop()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "crawl.seen"


@pytest.fixture(params=["embedded", "fleet"])
def location(request, path):
    return path if request.param == "embedded" else request.getfixturevalue("server").address
