"""Each item is in a feed once, whatever stops the crawl."""

import csv
import json
import shutil
import threading
from collections import Counter

import pytest
from harness import TIMEOUT_SECONDS, Page, generate, once, read_items, wait_until


def test_csv_and_batches_hold_each_item_once_through_kills(site, crawl):
    site.pages, expected = generate(200)
    feeds = {
        "table.csv": {"format": "csv", "encoding": "utf-8-sig"},
        "batches/%(batch_id)03d.jsonl": {"format": "jl", "batch_item_count": 7, "overwrite": True},
    }
    arguments = ("-s", f"FEEDS={json.dumps(feeds)}")
    for moment in (40, 90, 140):
        crawl.kill_when(lambda: len(site.hits) >= moment, *arguments)  # noqa: B023
    crawl.run(*arguments)
    assert "WARNING: The" not in crawl.log

    with (crawl.folder / "table.csv").open(encoding="utf-8-sig", newline="") as table:
        assert Counter(row["name"] for row in csv.DictReader(table)) == once(*expected)
    batches = [read_items(path) for path in (crawl.folder / "batches").iterdir()]
    assert sum(batches, Counter()) == once(*expected)
    assert all(1 <= batch.total() <= 7 for batch in batches)


def test_no_run_overwrites_an_earlier_runs_batches(crawl):
    arguments = ("-O", "%(batch_id)d.json", "-s", "FEED_EXPORT_BATCH_ITEM_COUNT=5")
    (crawl.folder / "1.json").write_text("mine")
    crawl.run(*arguments)
    (crawl.folder / "2.json").rename(crawl.folder / "uploaded")
    crawl.run(*arguments)
    assert (crawl.folder / "1.json").read_text() == "mine"
    assert not (crawl.folder / "2.json").exists()
    assert json.loads((crawl.folder / "3.json").read_text()) == [{"name": "/0"}]


def test_rows_go_on_under_a_header_that_they_fit(crawl):
    (crawl.folder / "fits.csv").write_text("price,name\r\n1,old")
    (crawl.folder / "other.csv").write_text("price\r\n1\r\n")
    for _ in range(2):
        crawl.run("-o", "fits.csv", "-o", "other.csv")
    assert (crawl.folder / "fits.csv").read_text() == "price,name\n1,old\n,/0\n,/0\n"
    assert (crawl.folder / "other.csv").read_text() == "price\n1\nname\n/0\n/0\n"


@pytest.fixture
def killed(site, crawl):
    """A crawl with one page done, and the item of another in its feed but not recorded."""
    gate = threading.Event()
    site.pages = {"/0": Page(["/1"]), "/1": Page(gate=gate)}
    crawl.feed.write_text('{"name": "before"}\n')
    crawl.kill_when(lambda: "/1" in site.log and crawl.queue("pending") == ["/1"])
    gate.set()
    with crawl.feed.open("a") as feed:
        feed.write('{"name": "/1"}\n')
    return crawl


def test_a_feed_is_cut_back_though_it_is_a_copy(killed):
    shutil.copy(killed.feed, killed.folder / "copy")
    (killed.folder / "copy").replace(killed.feed)
    killed.run()
    assert killed.items == once("before", "/0", "/1")
    assert read_items(killed.folder / "items.jsonl.cut-1") == once("/1")


@pytest.mark.parametrize("lines", [1, 50])
def test_a_shorter_or_other_file_is_never_cut_and_stops_the_run(killed, lines):
    killed.feed.write_text('{"name": "other"}\n' * lines)
    killed.run(exit_code=1)
    assert killed.items == {"other": lines} and "or another file" in killed.log
    killed.run(SEENLOG_ONLY_NEW_ITEMS=1)
    assert killed.items == {"other": lines, "/1": 1}


def test_a_feed_that_is_deleted_during_a_run_stops_it(site, crawl):
    site.pages = {"/0": Page(["/1"]), "/1": Page(gate=threading.Event())}
    process = crawl.start()
    wait_until(lambda: crawl.items and crawl.queue("pending") == ["/1"])
    crawl.feed.unlink()
    site.pages["/1"].gate.set()
    assert process.wait(TIMEOUT_SECONDS) == 1 and crawl.queue("pending") == ["/1"]


def test_what_others_add_after_a_clean_stop_stays(crawl):
    crawl.run()
    with crawl.feed.open("a") as feed:
        feed.write('{"name": "theirs"}\n')
    crawl.run()
    assert crawl.items == {"/0": 2, "theirs": 1} and "WARNING: The feed" not in crawl.log


def test_a_file_that_was_written_whole_can_be_added_to_and_written_whole_again(site, crawl):
    site.pages["/0"] = Page(["/1"])
    crawl.run("-O", crawl.feed)
    site.pages["/0"].links.append("/2")
    crawl.run()
    assert crawl.items == {"/0": 2, "/1": 1, "/2": 1}
    crawl.run("-O", crawl.feed)
    assert crawl.items == once("/0", "/1", "/2")


def test_the_items_of_a_page_that_closes_the_spider_are_there_once(site, crawl):
    site.pages = {"/0": Page(["/1", "/2"]), "/1": Page(act="closes late")}
    site.pages["/2"] = Page(act="raises late")
    crawl.run(fault="on", CONCURRENT_REQUESTS=1, exit_code=1)
    assert crawl.items == once("/0", "/1", "/2")
    assert (crawl.queue("pending"), crawl.queue("failed")) == (["/1"], ["/2"])
    crawl.run()
    assert crawl.items == once("/0", "/1", "/2")


def test_an_item_is_exported_as_it_was_when_it_was_scraped(crawl):
    crawl.use_spider("""
import asyncio, scrapy

class Reusing(scrapy.Spider):
    name = "reusing"

    async def start(self):
        yield {"name": "from start"}
        yield scrapy.Request(self.base)

    async def parse(self, response):
        item, scraped = {}, asyncio.Queue()
        self.note = lambda: scraped.put_nowait(None)
        self.crawler.signals.connect(self.note, scrapy.signals.item_scraped)
        for item["name"] in "ab":
            yield item
            await scraped.get()
""")
    crawl.run()
    assert crawl.items == once("from start", "a", "b")
