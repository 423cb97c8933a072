"""examples/sqlite.py stores each visit once, wherever it is killed."""

import shutil
import sqlite3
import subprocess
import sys
import threading
from collections import Counter
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import seenlog

EXAMPLE = Path(__file__).parents[2] / "examples" / "sqlite.py"
PAGES = 30
KILLED = 9

# Runs the example, and ends its process just before or just after its third commit.
KILLER = f"""
import functools, os, runpy, sqlite3, sys

moment, commits = sys.argv.pop(1), 0

class Doomed(sqlite3.Connection):
    def __exit__(self, *error):
        global commits
        commits += 1
        if (moment, commits) == ("before", 3):
            os._exit({KILLED})
        super().__exit__(*error)
        if (moment, commits) == ("after", 3):
            os._exit({KILLED})

sqlite3.connect = functools.partial(sqlite3.connect, factory=Doomed)
runpy.run_path({str(EXAMPLE)!r}, run_name="__main__")
"""


class Tree(BaseHTTPRequestHandler):
    def do_GET(self):
        number = int(self.path[1:])
        self.server.hits[number] += 1
        children = [child for child in (1, 2 * number, 2 * number + 1) if child <= PAGES]
        self.send_response(200)
        self.end_headers()
        self.wfile.write("".join(f'<a href="/{child}">' for child in children).encode())

    def log_message(self, *arguments):
        pass


class Example:
    def __init__(self, server, folder):
        self.hits, self.store, self.database = server.hits, folder / "seen", folder / "pages.db"
        self.urls = [f"http://127.0.0.1:{server.server_port}/{n}" for n in range(1, PAGES + 1)]

    def run(self, moment="never"):
        arguments = [moment, self.store, self.database, self.urls[0]]
        return subprocess.run([sys.executable, "-c", KILLER, *arguments], timeout=120).returncode

    def rows(self):
        with closing(sqlite3.connect(self.database)) as database:
            return Counter(url for (url,) in database.execute("SELECT url FROM pages"))


@pytest.fixture
def example(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Tree) as server:
        server.hits = Counter()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield Example(server, tmp_path)
        server.shutdown()


def test_each_visit_is_stored_once_through_kills_and_a_restore(example, tmp_path):
    assert example.run("after") == KILLED
    shutil.copytree(example.store, tmp_path / "backup", ignore=shutil.ignore_patterns("SOCKET"))
    for moment in ["before", "after"] * 4:
        assert example.run(moment) == KILLED
    shutil.rmtree(example.store)
    shutil.copytree(tmp_path / "backup", example.store)
    assert example.run() == 0
    assert example.rows() == Counter(example.urls)
    assert sum(example.hits.values()) > PAGES + 9


def test_a_forced_push_and_a_forgotten_page_are_stored_again(example):
    assert example.run() == 0
    with seenlog.Store(example.store) as store:
        store.push(example.urls[0], force=True)
        store.forget(example.urls[1])
    assert example.run() == 0
    assert example.rows() == Counter(example.urls + example.urls[:2])
