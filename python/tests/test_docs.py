"""Runs the manual's examples: those of the tutorial and the README against the practice site."""

import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BINARIES, ROOT, free_port, wait_until
from warcio.archiveiterator import ArchiveIterator


@pytest.fixture
def port():
    port = free_port()

    def is_listening():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([sys.executable, ROOT / "examples/demo_site.py", str(port)]) as site:
        try:
            wait_until(is_listening)
            yield port
        finally:
            site.kill()


@pytest.fixture
def shell(tmp_path):
    environment = {"PATH": f"{BINARIES}:{Path(sys.executable).parent}:{os.environ['PATH']}"}

    def run(script):
        command = ["bash", "-e", "-c", script]
        ended = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)
        assert ended.returncode == 0, (script, ended.stderr)
        return ended.stdout.decode()

    return run


def archived(folder):
    """The URL of each page's response, once warcio has checked its digests."""
    urls = []
    for path in folder.glob("*.warc.gz"):
        with path.open("rb") as file:
            for record in ArchiveIterator(file, check_digests=True):
                record.content_stream().read()
                assert record.digest_checker.passed, record.digest_checker.problems
                if record.rec_type == "response":
                    urls.append(record.rec_headers["WARC-Target-URI"])
    assert any(url.endswith("/robots.txt") for url in urls)
    return sorted(url for url in urls if not url.endswith("/robots.txt"))


def test_the_tutorial_does_what_it_says(port, shell, tmp_path):
    text = (ROOT / "docs/tutorial.md").read_text().replace(":8000", f":{port}")
    # A reader is never so quick, nor a machine under test always so fast.
    text = text.replace("sleep 2;", "until [ -s pages.jsonl ]; do sleep 0.1; done;")
    printed = [shell(script) for script in re.findall(r"```sh\n(.*?)```", text, re.DOTALL)]
    first, _, _, resumed, broken, pending, _, titles = printed

    assert len(first.splitlines()) == 3
    assert [resumed.strip(), titles.strip()] == re.findall(r"It prints `(\d+)`", text)
    assert json.loads(broken)["url"].endswith("/missing")
    assert "/calendar/" in pending
    pages = [json.loads(line) for line in (tmp_path / "pages.jsonl").read_text().splitlines()]
    fetched = sorted({page["url"] for page in pages if page["status"]})
    assert archived(tmp_path / "pages") == fetched
    assert sum("/articles/" in url for url in fetched) == 300


def test_the_readme_opens_with_a_crawl_that_works(port, shell, tmp_path):
    line = re.search(r"^seenlog crawl [^#\n]*", (ROOT / "README.md").read_text(), re.MULTILINE)[0]
    page = f"http://127.0.0.1:{port}/articles/300"
    line, seeds = re.subn(r"https://\S+", page, line)
    assert seeds == 1
    shell(f"{line} --max-pages 1")
    assert archived(tmp_path / "pages") == [page]


@pytest.mark.parametrize("page", ["python.md", "sharing.md"])
def test_the_manuals_examples_run(page, tmp_path, monkeypatch):
    manual = (ROOT / "docs" / page).read_text()
    examples = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    assert examples
    monkeypatch.chdir(tmp_path)
    for example in examples:
        exec(example, {})
