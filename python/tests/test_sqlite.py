"""examples/sqlite.py stores each visit once, wherever it is killed."""

import shutil
import sqlite3
from collections import Counter
from contextlib import closing

import pytest
from harness import ROOT, Page, python

import seenlog

EXAMPLE = ROOT / "examples" / "sqlite.py"
PAGES = 30
KILLED = 9

# Runs the example, and ends its process just before or just after its third commit.
KILLER = f"""
import functools, runpy, sqlite3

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


class Example:
    def __init__(self, site, folder):
        self.store, self.database = folder / "seen", folder / "pages.db"
        self.urls = [f"{site.base}/{n}" for n in range(1, PAGES + 1)]

    def run(self, moment="never"):
        return python(KILLER, moment, self.store, self.database, self.urls[0])[0]

    def rows(self):
        with closing(sqlite3.connect(self.database)) as database:
            return Counter(url for (url,) in database.execute("SELECT url FROM pages"))


@pytest.fixture
def example(site, tmp_path):
    for n in range(1, PAGES + 1):
        links = [f'<a href="/{child}">' for child in (1, 2 * n, 2 * n + 1) if child <= PAGES]
        site.pages[f"/{n}"] = Page(body="".join(links))
    return Example(site, tmp_path)


def test_each_visit_is_stored_once_through_kills_and_a_restore(site, example, tmp_path):
    assert example.run("after") == KILLED
    shutil.copytree(example.store, tmp_path / "backup", ignore=shutil.ignore_patterns("SOCKET"))
    for moment in ["before", "after"] * 4:
        assert example.run(moment) == KILLED
    shutil.rmtree(example.store)
    shutil.copytree(tmp_path / "backup", example.store)
    assert example.run() == 0
    assert example.rows() == Counter(example.urls)
    assert len(site.log) > PAGES + 9


def test_a_forced_push_and_a_forgotten_page_are_stored_again(example):
    assert example.run() == 0
    with seenlog.Store(example.store) as store:
        store.push(example.urls[0], force=True)
        store.forget(example.urls[1])
    assert example.run() == 0
    assert example.rows() == Counter(example.urls + example.urls[:2])
