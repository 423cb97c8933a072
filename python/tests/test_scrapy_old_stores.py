"""Crawls of formats 1 and 2 that were killed. See tests/fixtures/README.md."""

import json
import shutil

import pytest
from harness import ROOT, Page, names_in, once


def queue_of(crawl):
    with crawl.reader() as store:
        pending = sorted(entry.url for entry in store.pending())
        return pending, {entry.url: entry.reason for entry in store.failed()}


@pytest.mark.parametrize("has_feeds", [False, True], ids=["format 1", "format 2"])
def test_the_crawl_resumes_and_each_feed_ends_with_every_item_once(site, crawl, command, has_feeds):
    fixture = ROOT / f"tests/fixtures/format-{1 + has_feeds}/scrapy"
    expected = json.loads(fixture.with_suffix(".json").read_text())
    left, failed = expected["still_to_fetch"], expected["failed"]
    done = expected["done"] if has_feeds else []
    feeds = [crawl.feed, crawl.folder / "items.csv"]
    shutil.copytree(fixture, crawl.folder / ("" if has_feeds else "store"), dirs_exist_ok=True)
    (crawl.folder / "store").rename(crawl.store)
    crawl.settings["DOWNLOADER_MIDDLEWARES"] = '{"site_proxy.SiteProxy": 1}'
    crawl.settings["SITE_ADDRESS"] = site.base
    site.base, cookie = expected["base"], expected.get("cookie")
    links = {page["url"]: page["links"] for page in expected["site"]}
    site.pages = {url: Page(links.get(url, []), cookie=cookie) for url in left}

    command("verify", crawl.store)
    assert queue_of(crawl) == (expected["pending"], failed)
    if has_feeds:  # One page's item is in them, and the store does not know of it.
        assert [len(names_in(feed).keys() & left) for feed in feeds] == [1, 1]

    for fetched, still_failed in (left, failed), (failed, {}):
        site.log.clear()
        assert crawl.run("-o", "items.jsonl", "-o", "items.csv")["finish_reason"] == "finished"
        assert site.hits == once(*fetched) and queue_of(crawl) == ([], still_failed)
        done += fetched
        assert names_in(feeds[0]) == names_in(feeds[1]) == once(*done)
        command("retry", crawl.store)
    command("verify", crawl.store)
