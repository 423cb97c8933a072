"""A crawl of format 2 that was killed, with its feeds. See tests/fixtures/README.md."""

import csv
import json
import shutil
from collections import Counter
from pathlib import Path

from harness import Page, once

from seenlog import Store

FIXTURE = Path(__file__).parents[2] / "tests" / "fixtures" / "format-2" / "scrapy"
EXPECTED = json.loads(FIXTURE.with_suffix(".json").read_text())
FEEDS = ("-o", "items.jsonl", "-o", "items.csv")


def queue_of(crawl):
    with Store(crawl.store, read_only=True) as store:
        pending = sorted(entry.url for entry in store.pending())
        return pending, {entry.url: entry.reason for entry in store.failed()}


def rows_of(crawl):
    with (crawl.folder / "items.csv").open(newline="") as table:
        return Counter(row["name"] for row in csv.DictReader(table))


def test_the_crawl_resumes_with_its_cookie_and_each_feed_ends_with_every_item_once(
    site, crawl, command
):
    shutil.copytree(FIXTURE, crawl.folder, dirs_exist_ok=True)
    (crawl.folder / "store").rename(crawl.store)
    crawl.settings |= {
        "DOWNLOADER_MIDDLEWARES": json.dumps({"site_proxy.SiteProxy": 1}),
        "SITE_ADDRESS": site.base,
    }
    site.base = EXPECTED["base"]
    links = {page["url"]: page["links"] for page in EXPECTED["site"]}
    done, left, failed = EXPECTED["done"], EXPECTED["still_to_fetch"], EXPECTED["failed"]
    site.pages = {url: Page(links.get(url, []), cookie=EXPECTED["cookie"]) for url in left}

    command("verify", crawl.store)
    assert queue_of(crawl) == (EXPECTED["pending"], failed)
    # One page's item is in the feeds, and the store does not know of it.
    assert len(crawl.items.keys() & left) == len(rows_of(crawl).keys() & left) == 1

    assert crawl.run(*FEEDS)["finish_reason"] == "finished"
    assert site.hits == once(*left)
    assert crawl.items == rows_of(crawl) == once(*done, *left)
    assert queue_of(crawl) == ([], failed)

    command("retry", crawl.store)
    assert crawl.run(*FEEDS)["finish_reason"] == "finished"
    assert crawl.items == rows_of(crawl) == once(*done, *left, *failed)
    assert queue_of(crawl) == ([], {})
    command("verify", crawl.store)
