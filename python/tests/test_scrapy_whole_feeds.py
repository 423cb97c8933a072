"""Feeds that cannot be continued after a kill are written from the items kept with the store."""

import json
import shutil
from collections import Counter
from xml.etree import ElementTree

import pytest
from harness import PACKINGS, READERS, Page, generate, names_in, once

STORAGES = json.dumps({"remote": "spider.RemoteStorage"})


def options_of(name):
    _, kind, *packings = name.split(".")
    plugins = [f"scrapy.extensions.postprocessing.{PACKINGS[each][0]}" for each in packings]
    return {"format": kind} | ({"postprocessing": plugins} if plugins else {})


def test_every_format_holds_each_item_once_through_kills_and_a_second_crawl(site, crawl):
    site.pages, expected = generate(120)
    endings = [kind + packing for kind in READERS for packing in ("", ".gz")]
    endings += ["jsonl.bz2", "json.xz"]
    feeds = {f"o.{ending}": options_of(f"o.{ending}") for ending in endings}
    feeds |= {f"O.{ending}": options_of(f"O.{ending}") | {"overwrite": True} for ending in endings}
    feeds |= {"remote://me:secret@host/up.json": {"format": "json"}}
    feeds |= {"parts/%(batch_id)d.xml.gz": options_of(".xml.gz") | {"batch_item_count": 9}}
    feeds |= {"timed/%(batch_time)s": {"format": "json"}}
    arguments = ("-s", f"FEEDS={json.dumps(feeds)}", "-s", f"FEED_STORAGES={STORAGES}")
    for moment in (40, 80):
        crawl.kill_after(moment, *arguments)
    crawl.run(*arguments)

    # A kill between an item's write and its record leaves that item in a side file too.
    side_files = set(crawl.folder.glob("[oO].*.kept-*"))
    files = [*set(crawl.folder.glob("[oO].*")) - side_files, crawl.folder / "up.json"]
    assert len(files) == 2 * len(endings) + 1
    for path in files:
        assert names_in(path) == once(*expected), path
    assert sum(map(names_in, crawl.folder.glob("parts/*")), Counter()) == once(*expected)
    (timed,) = crawl.folder.glob("timed/*")
    assert Counter(item["name"] for item in json.loads(timed.read_text())) == once(*expected)

    site.pages["/0"].links.append("/new")
    crawl.run(*arguments)
    for path in files:
        is_added_to = path.name.startswith(("o.jsonl", "o.pickle", "o.marshal")) or (
            path.name == "o.csv"
        )
        assert names_in(path) == once(*expected, "/new") | {"/0": 1 + is_added_to}, path


def test_a_page_that_is_retried_or_closes_the_spider_has_its_items_once(site, crawl, command):
    site.pages = {
        "/0": Page(["/closes", "/raises", "/odd"]),
        "/closes": Page(act="closes late"),
        "/raises": Page(act="raises late"),
        "/odd": Page(act="unexportable item"),
    }
    feed = crawl.folder / "items.json"
    crawl.run("-O", feed, fault="on", exit_code=1)
    assert names_in(feed) == once(*site.pages) and crawl.queue("failed") == ["/odd", "/raises"]
    command("retry", crawl.store)
    crawl.run("-O", feed)
    assert names_in(feed) == once(*site.pages)


def test_a_run_after_one_with_no_feed_is_refused_and_told_how_to_go_on(site, crawl):
    site.pages = {"/0": Page(["/1"])}
    crawl.run("-L", "INFO")
    crawl.run(exit_code=1)
    assert f"delete the folder {crawl.store}" in crawl.log and site.log == ["/0", "/1"]
    crawl.run(SEENLOG_ONLY_NEW_ITEMS=1)
    assert crawl.items == once("/0")

    # The store has kept no item for this file, so it would be emptied.
    crawl.run("-O", crawl.feed, exit_code=1)
    assert "would lack the items of earlier runs" in crawl.log and crawl.items == once("/0")
    shutil.rmtree(crawl.store)
    crawl.run("-O", crawl.feed)
    assert crawl.items == once("/0", "/1")


@pytest.mark.parametrize(
    ("feeds", "cause"),
    [
        ({"theirs.json": {"format": "json"}}, "its format cannot be added to"),
        ({"remote://me:secret@host/a": {"format": "jl", "overwrite": False}}, "could tear it"),
        ({"theirs.json/below.json": {"format": "json"}}, "File exists"),
        ({"unknown://host/a": {"format": "jl"}}, "has turned the feeds off"),
    ],
)
def test_a_feed_that_cannot_be_made_safe_is_refused_before_any_is_opened(site, crawl, feeds, cause):
    for name in ("theirs.json", "other.json"):
        (crawl.folder / name).write_text("[1]")
    feeds = {"other.json": {"format": "json", "overwrite": True}} | feeds
    crawl.run("-s", f"FEEDS={json.dumps(feeds)}", FEED_STORAGES=STORAGES, exit_code=1)
    assert cause in crawl.log and "secret" not in crawl.log and site.log == []
    assert {(crawl.folder / name).read_text() for name in ("theirs.json", "other.json")} == {"[1]"}


def test_items_outlive_an_upload_that_fails_and_a_store_without_them_is_refused(site, crawl):
    site.pages = {"/0": Page(["/1"])}
    crawl.run("-o", "remote://host/no/folder.json", FEED_STORAGES=STORAGES, exit_code=1)
    assert "cannot write the feed remote://host/no/folder.json" in crawl.log
    crawl.run("-o", "remote://host/up.json", FEED_STORAGES=STORAGES)
    assert names_in(crawl.folder / "up.json") == once("/0", "/1") == site.hits

    assert not any(path.stat().st_mode & 0o077 for path in crawl.store.rglob("*"))
    shutil.rmtree(crawl.store / "items")
    crawl.run("-o", "remote://host/up.json", FEED_STORAGES=STORAGES, exit_code=1)
    assert "is missing" in crawl.log and names_in(crawl.folder / "up.json") == once("/0", "/1")


def test_a_backup_is_refused_beside_the_items_of_a_later_crawl(site, crawl, command):
    crawl.run("-O", "a.json")
    command("backup", crawl.store, backup := crawl.folder / "backup")
    crawl.run("-O", "a.json")
    (crawl.store / "items").rename(backup / "items")
    crawl.run("-O", "a.json", SEENLOG_DIR=backup, exit_code=1)
    assert "of another time" in crawl.log and names_in(crawl.folder / "a.json") == once("/0")


def test_a_feed_on_a_full_disk_fails_the_run_and_its_page_stays_pending(crawl):
    crawl.run("-o", "/dev/full:jsonl", exit_code=1)
    assert "No space left" in crawl.log and crawl.queue("pending") == ["/0"]


def test_items_from_start_and_from_closed_are_there_once_whatever_they_hold(site, crawl):
    crawl.use_spider("""
class Odd(spider.Plain, scrapy.Spider):
    async def start(self):
        yield {"name": "from start"}
        yield scrapy.Request(self.base + "/0")

    def parse(self, response):
        yield {"name": response.json()["name"], "selector": scrapy.Selector(text="<p>a</p>")}
        yield from response.follow_all(response.json()["links"])

    def closed(self, reason):
        item = {"name": "from closed"}
        send = self.crawler.signals.send_catch_log
        send(scrapy.signals.item_scraped, item=item, spider=self, response=None)
""")
    site.pages = {"/0": Page(["/1"])}
    arguments = ("-o", "a.xml", "-o", "a.csv")
    crawl.kill_at("/1", *arguments)
    crawl.run(*arguments)
    expected = once("from start", "/0", "/1", "from closed")
    assert names_in(crawl.folder / "a.xml") == names_in(crawl.folder / "a.csv") == expected
    assert "<p>a</p>" in ElementTree.parse(crawl.folder / "a.xml").findtext("item/selector")


def test_processes_that_share_a_crawl_each_get_their_own_items(site, crawl, shared):
    site.pages, expected = generate(60)
    gate = site.hold("/59")
    crawl.kill_when(lambda: len(site.hits) > 30, "-O", "a.json", CONCURRENT_REQUESTS=2)
    workers = [crawl.join("-O", "b.json"), crawl.join("-O", "a.json")]
    gate.set()
    crawl.finish(*workers)
    assert names_in(crawl.folder / "a.json") + names_in(crawl.folder / "b.json") == once(*expected)


def test_the_feed_of_a_process_that_never_came_back_is_named_and_written_later(site, crawl):
    crawl.settings["SEENLOG_SHARED"] = True
    site.pages = {"/0": Page(["/1"])}
    crawl.kill_at("/1", "-O", "a.json")
    crawl.run("-O", "b.json", exit_code=1)
    assert "items that are not yet in a.json" in crawl.log
    crawl.starts = []
    crawl.run("-O", "a.json")
    assert names_in(crawl.folder / "a.json") == once("/0")
    assert names_in(crawl.folder / "b.json") == once("/1")
