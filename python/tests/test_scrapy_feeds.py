"""Each item is in a feed once, whatever stops the crawl."""

import json
import shutil
from collections import Counter

import pytest
from harness import Page, generate, names_in, once, read_items


def test_csv_and_batches_hold_each_item_once_through_kills(site, crawl):
    site.pages, expected = generate(200)
    feeds = {
        "table.csv": {"format": "csv", "encoding": "utf-8-sig"},
        "batches/%(batch_id)03d.jsonl": {"format": "jl", "batch_item_count": 7, "overwrite": True},
    }
    arguments = ("-s", f"FEEDS={json.dumps(feeds)}")
    for moment in (40, 90, 140):
        crawl.kill_after(moment, *arguments)
    crawl.run(*arguments)
    assert "WARNING: The" not in crawl.log

    assert names_in(crawl.folder / "table.csv") == once(*expected)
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
    """A crawl with one page done, and an item and a half in its feed that are not recorded."""
    site.pages = {"/0": Page(["/1"])}
    crawl.feed.write_text('{"name": "before"}')  # It is whole, and only lacks its line end.
    crawl.kill_at("/1", SEENLOG_DURABILITY="sync")
    assert crawl.items == once("before", "/0")
    with crawl.feed.open("a") as feed:
        feed.write('{"name": "/1"}\n{"name": "/')
    return crawl


@pytest.mark.parametrize("arguments", [[], ["-o", "items.jsonl"]], ids=["as before", "respelt"])
@pytest.mark.parametrize("is_shared", [False, True])
def test_a_feed_is_cut_back_though_it_is_a_copy(killed, arguments, is_shared):
    shutil.copy(killed.feed, killed.folder / "copy")
    (killed.folder / "copy").replace(killed.feed)
    killed.run(*arguments, SEENLOG_SHARED=is_shared)
    assert killed.items == once("before", "/0", "/1") and "were moved to" in killed.log
    assert list(map(read_items, killed.folder.glob("items.jsonl.kept-*"))) == [once("/1")]


@pytest.mark.parametrize("lines", [1, 50])
def test_a_shorter_or_other_file_is_never_cut_and_stops_the_run(killed, lines):
    killed.feed.write_text('{"name": "other"}\n' * lines)
    killed.run(exit_code=1)
    assert killed.items == {"other": lines} and "or another file" in killed.log
    killed.run(SEENLOG_ONLY_NEW_ITEMS=1)
    assert killed.items == {"other": lines, "/1": 1}


def test_a_feed_that_is_deleted_during_a_run_is_put_back_and_stops_it(site, crawl):
    site.pages = {"/0": Page(["/1"])}
    gate = site.hold("/1")
    process = crawl.start_until(lambda: crawl.items and crawl.queue("pending") == ["/1"])
    crawl.feed.unlink()
    gate.set()
    crawl.finish(process, exit_code=1)
    assert crawl.queue("pending") == ["/1"] and crawl.items == once("/0")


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
class Reusing(spider.Plain, scrapy.Spider):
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
