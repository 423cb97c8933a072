"""A crawler of one site that stores each visit in SQLite exactly once. Kill it at any moment and
run it again: no page is missing, and none is there twice.

    python examples/sqlite.py crawl.seen pages.db http://localhost:8000/

It does not read robots.txt: aim it at a site of yours.
"""

import sqlite3
import sys
from contextlib import closing
from html.parser import HTMLParser
from http.client import HTTPException
from urllib.parse import urljoin, urlsplit
from urllib.request import urlopen

import seenlog


class Anchors(HTMLParser):
    def __init__(self, html: str) -> None:
        super().__init__()
        self.targets: list[str] = []
        self.feed(html)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a" and (target := dict(attrs).get("href")):
            self.targets.append(target)


def fetch(url: str) -> tuple[str, list[str]]:
    """The page, and its links within the site."""
    with urlopen(url, timeout=30) as response:
        html = response.read().decode(errors="replace")
    links = [urljoin(response.url, target) for target in Anchors(html).targets]
    return html, [link for link in links if urlsplit(link)[:2] == urlsplit(url)[:2]]


def crawl(store: seenlog.Store, database: sqlite3.Connection) -> None:
    for lease in store.leases():
        try:
            html, links = fetch(lease.url)
        except (OSError, HTTPException, ValueError) as error:
            store.fail(lease, repr(error))
            continue
        # Commit first, complete afterwards. A crash in between repeats the visit under the same id.
        with database:
            row = (lease.visit_id, lease.url, html)
            database.execute("INSERT OR IGNORE INTO pages VALUES (?, ?, ?)", row)
        store.complete(lease, links)


def main(store_path: str, database_path: str, seed: str) -> None:
    with (
        seenlog.Store(store_path, normalize=True) as store,
        closing(sqlite3.connect(database_path)) as database,
    ):
        database.execute("CREATE TABLE IF NOT EXISTS pages (visit_id TEXT PRIMARY KEY, url, html)")
        # On a resume the seed is seen, so this does nothing.
        store.push(seed)
        crawl(store, database)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit("usage: sqlite.py STORE DATABASE URL")
    main(*sys.argv[1:])
