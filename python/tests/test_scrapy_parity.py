"""Where nothing goes wrong, the scheduler does as Scrapy's own does."""

import pytest
from harness import Page, generate

from seenlog import Store

BREADTH_FIRST = {
    "SCHEDULER_DISK_QUEUE": "scrapy.squeues.PickleFifoDiskQueue",
    "SCHEDULER_MEMORY_QUEUE": "scrapy.squeues.FifoMemoryQueue",
}


def test_fetches_stats_and_logs_equal_the_stock_schedulers(site, crawl):
    def outcome():
        site.log.clear()
        site.pages, _ = generate(120)
        unfiltered = {"url": "/extra", "dont_filter": True}
        site.pages["/9"].links += ["/0", "/extra", unfiltered, unfiltered, "/form"]
        stats = crawl.run(DUPEFILTER_DEBUG=True, LOG_LEVEL="DEBUG")
        stats = {name: n for name, n in stats.items() if name.startswith(("scheduler", "dupe"))}
        return site.hits, stats, crawl.log.count("Filtered duplicate request")

    hits, stats, logged = outcome()
    assert hits["/0"] == 2 and hits["/extra"] == 3 and logged == stats["dupefilter/filtered"] > 1
    assert "Telnet console listening" not in crawl.log and "RemoteControl'" not in crawl.log
    crawl.use_stock_scheduler()
    assert (hits, stats, logged) == outcome()


@pytest.mark.parametrize(("settings", "ties"), [({}, ["/b", "/a"]), (BREADTH_FIRST, ["/a", "/b"])])
def test_order_is_priority_then_age_with_start_requests_last(site, crawl, settings, ties):
    crawl.starts = ["/0", "/s1", "/s2", "/s3"]
    links = [{"url": "/low", "priority": -1}, "/a", {"url": "/high", "priority": 1 << 40}, "/b"]
    site.pages = {"/0": Page(links)}
    # The engine takes its next request before it runs the callback.
    gate = site.hold("/s1")
    process = crawl.start_until(lambda: crawl.items, CONCURRENT_REQUESTS=1, **settings)
    gate.set()
    crawl.finish(process)
    assert site.log == ["/0", "/s1", "/high", *ties, "/s2", "/s3", "/low"]


def test_a_busy_host_does_not_fill_the_download_slots(site, crawl):
    def link(name, slot, priority=0):
        return {"url": name, "meta": {"download_slot": slot}, "priority": priority}

    gate = site.hold(*(f"/slow/{n}" for n in range(40)))
    site.pages["/0"] = Page([link(name, "slow", 9) for name in site.pages] + [link("/1", "quick")])
    site.pages |= {f"/{n}": Page([link(f"/{n + 1}", "quick")]) for n in range(1, 10)}
    process = crawl.start_until(
        lambda: "/10" in site.log, CONCURRENT_REQUESTS=8, CONCURRENT_REQUESTS_PER_DOMAIN=2
    )
    gate.set()
    assert process.wait() == 0 and len(crawl.items) == 51


def test_keys_come_from_the_fingerprinter_and_a_change_is_refused(site, crawl):
    site.pages = {"/0": Page(["/1?a", "/1?b", "/2"])}
    crawl.run(REQUEST_FINGERPRINTER_CLASS="spider.PathFingerprinter")
    assert len(site.log) == 3
    crawl.run(exit_code=1)
    assert "fingerprinter has changed" in crawl.log and len(site.log) == 3
    with Store(crawl.store) as store:
        scheme = store.stats()["key_scheme"]
    assert crawl.run(SEENLOG_KEY_SCHEME=scheme)["finish_reason"] == "finished"


def test_the_store_defaults_to_a_folder_in_jobdir(crawl):
    del crawl.settings["SEENLOG_DIR"]
    crawl.run(exit_code=1)
    assert "set SEENLOG_DIR or JOBDIR" in crawl.log
    crawl.run(JOBDIR="job")
    assert crawl.items and (crawl.folder / "job/seenlog/MANIFEST").exists()


def test_a_locked_store_stops_the_crawl_at_once(site, crawl):
    crawl.run()
    with Store(crawl.store):
        crawl.run(exit_code=1)
    assert "is locked by" in crawl.log and site.log == ["/0"]


def test_the_scheduler_works_without_asyncio(site, crawl):
    site.pages = {"/0": Page(["/1", {"url": "/2", "callback": "lambda"}]), "/2": Page(act="raises")}
    crawl.run(
        fault="on",
        exit_code=1,
        TWISTED_REACTOR="twisted.internet.selectreactor.SelectReactor",
        FORCE_CRAWLER_PROCESS=True,
    )
    assert crawl.queue("failed") == ["/0"] and set(crawl.items) == {"/0", "/1"}


def test_the_dupefilter_alone_filters_across_runs_or_within_one(site, crawl):
    site.pages = {"/0": Page(["/1", "/1"])}
    crawl.settings = {"DUPEFILTER_CLASS": "seenlog.scrapy.DupeFilter"}
    filtered = [crawl.run(SEENLOG_DIR=crawl.store)["dupefilter/filtered"] for _ in range(2)]
    assert filtered == [1, 2]
    assert crawl.run()["dupefilter/filtered"] == 1
