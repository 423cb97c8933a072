"""Nothing is lost, whenever and however a crawl stops."""

import json
import os
import signal

import pytest
import scrapy
from harness import CONCURRENT_REQUESTS, Page, generate, once

from seenlog import Store


def test_every_item_arrives_once_through_twenty_kills(site, crawl):
    site.pages, expected = generate(1500)
    for moment in range(1, 21):
        crawl.kill_after(moment * 70)
    assert crawl.run()["finish_reason"] == "finished"

    assert crawl.items == once(*expected)
    assert crawl.queue("pending") == crawl.queue("failed") == []
    # In flight are the downloads, and as many responses again on their way through the spider.
    # Scrapy 2.14 also keeps each response waiting for a tenth of a second.
    in_flight = (8 if scrapy.version_info < (2, 15) else 2) * CONCURRENT_REQUESTS
    unkilled_requests = len(site.pages) + sum(n % 37 == 5 for n in range(1500))
    assert len(site.log) - unkilled_requests <= 20 * in_flight
    assert site.hits["/0"] == 1


def test_a_request_is_pending_until_its_items_are_through_the_pipelines(site, crawl):
    site.pages = {"/0": Page(["/1", "/2"]), "/1": Page(["/3"], act="pipeline stalls and dies")}
    crawl.run(fault="on", exit_code=-signal.SIGKILL)
    assert "/1" in crawl.queue("pending")
    crawl.run()
    assert set(crawl.items) == {"/0", "/1", "/2", "/3"}


def test_an_engine_that_cannot_be_watched_is_refused_at_open(site, crawl):
    crawl.run(EXTENSIONS=json.dumps({"spider.ChangedEngine": 1}), exit_code=1)
    assert "has no engine._slot.inprogress" in crawl.log
    assert site.log == [] and not crawl.store.exists()


def test_failures_are_parked_listed_and_retried(site, crawl, command):
    failures = {
        "/callback": (Page(act="raises"), "KeyError"),
        "/generator": (Page(act="raises late"), "KeyError"),
        "/pipeline": (Page(act="pipeline raises"), "the database is down"),
        "/exporter": (Page(act="unexportable item"), "not JSON serializable"),
        "/status": (Page(statuses=[503] * 3), "HTTP status 503"),
        "/connection": (Page(statuses=[0] * 99), "the download raised"),
    }
    site.pages = {name: page for name, (page, _) in failures.items()}
    site.pages |= {"/missing": Page(statuses=[404]), "/dropped": Page(act="pipeline drops")}
    site.pages["/0"] = Page(list(site.pages))
    assert crawl.run(fault="on", exit_code=1)["seenlog/failed"] == len(failures)

    assert sorted(command("failed", crawl.store)) == sorted(site.base + name for name in failures)
    with Store(crawl.store) as store:
        for entry in store.failed():
            assert failures[entry.url.removeprefix(site.base)][1] in entry.reason
    command("retry", crawl.store)
    site.log.clear()
    site.pages["/connection"].statuses.clear()
    crawl.run()
    assert site.hits == once(*failures)
    assert set(crawl.items) == {"/0", *failures} and crawl.queue("failed") == []


def test_a_callback_that_closes_the_spider_leaves_its_page_pending(site, crawl):
    site.pages = {"/0": Page(["/1"]), "/1": Page(["/2"], act="closes")}
    assert crawl.run(fault="on")["finish_reason"] == "banned"
    assert crawl.queue("pending") == ["/1"] and site.hits["/1"] == 1
    crawl.run()
    assert crawl.items == once("/0", "/1", "/2")


def test_a_renamed_callback_is_parked_and_does_not_hang_the_crawl(site, crawl, command):
    site.pages = {"/0": Page([{"url": "/1", "callback": "old_name"}, "/2"])}
    site.pages["/1"] = Page(act="dies")
    crawl.run(fault="on", exit_code=-signal.SIGKILL)
    assert crawl.run(fault="renamed", exit_code=1)["finish_reason"] == "finished"
    assert command("failed", crawl.store) == [f"{site.base}/1"]
    command("retry", crawl.store)
    crawl.run()
    assert set(crawl.items) == {"/0", "/1", "/2"}


def test_a_start_that_raises_halfway_is_resumed(site, crawl):
    crawl.starts = ["/a", "raise", "/b"]
    crawl.run(fault="on", exit_code=1)
    crawl.run()
    assert crawl.items == once("/a", "/b")


def test_a_store_error_stops_the_crawl_and_completes_nothing(site, crawl):
    site.pages = {"/0": Page(["/1"]), "/1": Page(["/2"], act="fills the disk")}
    assert crawl.run(fault="on", exit_code=1)["finish_reason"] == "seenlog_error"
    assert "/1" in crawl.queue("pending") and "/2" not in site.log
    crawl.run()
    assert set(crawl.items) == {"/0", "/1", "/2"}


@pytest.mark.parametrize("act", [None, "crawls directly"])
def test_a_request_in_memory_holds_back_its_ancestors(site, crawl, act):
    site.pages = {
        "/0": Page([{"url": "/1", "callback": "lambda"}], act=act),
        "/1": Page([{"url": "/2", "callback": "lambda"}]),
        "/2": Page([{"url": "/1", "callback": "lambda"}], act="pipeline stalls and dies"),
    }
    crawl.run(fault="on", exit_code=-signal.SIGKILL)
    assert crawl.queue("pending") == ["/0"]
    stats = crawl.run()
    assert set(crawl.items) == {"/0", "/1", "/2"} and crawl.queue("pending") == []
    assert stats["scheduler/unserializable"] == stats["scheduler/dequeued/memory"] == 2
    assert stats["dupefilter/filtered"] == 1 and "Unable to serialize request" in crawl.log


def test_a_request_in_memory_that_fails_parks_its_parent_alone(site, crawl):
    site.pages = {
        "/0": Page(["/1", "/3", "/4"]),
        "/1": Page([{"url": "/2", "callback": "lambda"}]),
        "/2": Page(act="raises"),
    }
    crawl.run(fault="on", exit_code=1)
    assert crawl.queue("failed") == ["/1"]


def test_a_link_that_the_store_refuses_does_not_stop_the_crawl(site, crawl):
    site.pages = {
        "/0": Page(["/1", {"url": "/huge", "huge": True}]),
        "/1": Page([{"url": "/odd", "boost": 0.5}, "/2"]),
        "/2": Page([{"url": "/never", "meta": {"download_slot": "\ud800"}}]),
    }
    stats = crawl.run(exit_code=1)
    assert stats["finish_reason"] == "finished" and stats["scheduler/unserializable"] == 3
    assert crawl.items == once("/0", "/1", "/2", "/huge")
    assert crawl.queue("pending") == [] and crawl.queue("failed") == ["/1", "/2"]


def test_start_requests_are_skipped_on_a_resume_and_run_again_after_the_finish(site, crawl):
    # At the kill nothing is pending, yet the crawl is not finished.
    crawl.starts = ["/a", "/a", "stall", "/b"]
    crawl.kill_when(lambda: crawl.items["/a"] == 2 and not crawl.queue("pending"), fault="on")
    crawl.run()
    assert site.hits == {"/a": 2, "/b": 1}
    crawl.run()
    assert site.hits == {"/a": 4, "/b": 2}


def test_a_retried_and_redirected_start_request_is_not_taken_for_a_recorded_one(site, crawl):
    site.pages = {"/0": Page(statuses=[503, 503], redirect="/1"), "/1": Page(statuses=[503])}
    crawl.starts = ["/0", "/2"]
    gate = site.hold("/0")
    crawl.kill_when(lambda: "/0" in site.log)
    gate.set()
    crawl.run(RETRY_TIMES=5)
    assert crawl.items["/1"] == 1 and crawl.queue("failed") == []


def test_a_repeated_page_does_not_repeat_its_unfiltered_links(site, crawl):
    link = {"url": "/1", "dont_filter": True}
    site.pages = {"/0": Page([link, link], act="pipeline stalls and dies")}
    gate = site.hold("/1")
    crawl.run(fault="on", exit_code=-signal.SIGKILL)
    gate.set()
    crawl.run()
    assert crawl.items == {"/0": 1, "/1": 2}


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_clean_stop_and_a_resume_repeat_nothing(site, crawl, stop):
    site.pages, expected = generate(400)
    process = crawl.start_until(lambda: len(site.log) > 50)
    os.kill(process.pid, stop)
    assert process.wait() == 0 and crawl.queue("pending")
    crawl.run()
    assert crawl.items == once(*expected)
