"""Hosts, rules and revisits, as a spider meets them."""

import pickle
import time
from email.utils import formatdate

import pytest
from harness import Page, once, wait_until
from scrapy.http import Response

from seenlog import LockedError, Store
from seenlog.scrapy._outages import seconds_asked


def test_a_crawl_ends_when_only_held_and_later_requests_are_left(site, crawl, command):
    paused = {"url": "/paused", "meta": {"download_slot": "paused"}}
    site.pages = {"/0": Page(["/1"]), "/1": Page([paused, "/2"], act="closes")}
    crawl.run(fault="on")
    command("host", crawl.store, "paused", "--pause")
    with Store(crawl.store) as store:
        store.push("later", after=3600)
    assert crawl.run()["finish_reason"] == "finished"
    assert "1 requests stay pending" in crawl.log and "1 requests wait" in crawl.log
    assert set(site.log) == {"/0", "/1", "/2"}

    command("host", crawl.store, "paused", "--resume")
    assert crawl.fetches() == ["/paused"]


def test_rules_refuse_links_and_held_requests_do_not_stop_a_new_crawl(site, crawl, command):
    site.pages = {"/0": Page(["/1", "/trap"]), "/1": Page(["/2"]), "/2": Page(["/deep"])}
    site.pages["/0"].act = "closes"
    crawl.run(fault="on")
    with Store(crawl.store) as store:
        store.push(f"{site.base}/trap")
    command("rules", crawl.store, "--block", "*/trap", "--max-depth", "2")
    site.log.clear()
    assert crawl.run()["seenlog/refused"] == 2
    assert "/2" in site.log and not {"/trap", "/deep"} & set(site.log)
    assert crawl.fetches() == ["/0"] and crawl.queue("pending") == ["/trap"]


def test_retry_after_holds_the_whole_host_back_across_a_kill(site, crawl):
    site.pages = {"/0": Page(statuses=[429], headers={"Retry-After": "999999"})}

    def is_resting():
        with crawl.reader() as store:
            return store.host("127.0.0.1")["until"] and store.host("127.0.0.1")["last_error"]

    crawl.kill_when(lambda: site.log and is_resting())
    with Store(crawl.store) as store:
        assert store.lease() is None and site.log == ["/0"]
        assert store.host("127.0.0.1")["until"] == pytest.approx(time.time() + 3600, abs=300)
        store.set_host("127.0.0.1", paused=False)
    crawl.run()
    assert crawl.items == once("/0")


@pytest.mark.parametrize(
    ("text", "seconds"),
    [(" 7", 7), ("-1", 0), ("soon", 0), ("\xb2", 0), ("", 0), ("1 Jan 99999999999 0:0 GMT", 0)],
)
def test_retry_after_is_read_as_untrusted_text(text, seconds):
    headers = {"Retry-After": text.encode("latin-1")}
    assert seconds_asked(Response("http://a.test", status=503, headers=headers)) == seconds


def test_retry_after_may_be_a_date():
    headers = {"Retry-After": formatdate(time.time() + 1000, usegmt=True)}
    assert 700 < seconds_asked(Response("http://a.test", status=429, headers=headers)) <= 1000


def test_a_revisit_comes_once_when_due_with_its_retries_afresh(site, crawl):
    def link(url, revisit):
        return {"url": url, "meta": {"seenlog_revisit": revisit}}

    crawl.starts = ["/0", link("/start", 3600)]
    links = [link("/later", 3600), link("/bad", "daily"), link("/due", 3600)]
    site.pages = {"/0": Page(links), "/due": Page(statuses=[503, 503])}
    crawl.run(exit_code=1)
    assert crawl.queue("revisits") == ["/due", "/later", "/start"]
    assert crawl.queue("failed") == ["/bad"]
    with Store(crawl.store) as store:
        (due,) = (entry for entry in store.revisits() if entry.url.endswith("/due"))
        meta = pickle.loads(due.payload)["meta"]
        assert meta["seenlog_visit"] == 1 and "retry_times" not in meta
    assert crawl.fetches() == ["/0"] and len(crawl.queue("revisits")) == 3


def test_a_page_that_is_due_is_fetched_and_retried_again(site, crawl):
    crawl.starts = [{"url": "/0", "meta": {"seenlog_revisit": 0.3}}]
    site.pages = {"/0": Page([{"url": "/1", "dont_filter": True}], statuses=[200, 503])}
    crawl.run(CLOSESPIDER_ITEMCOUNT=2)
    time.sleep(0.3)
    crawl.run(CLOSESPIDER_ITEMCOUNT=4)
    assert crawl.items["/0"] >= 2 and not site.pages["/0"].statuses
    assert crawl.items["/1"] + crawl.queue("pending").count("/1") == crawl.items["/0"]
    assert (crawl.queue("revisits") + crawl.queue("pending")).count("/0") == 1


@pytest.mark.parametrize(("seconds", "again"), [(3600, []), (0.001, ["/1"])])
def test_with_expiry_a_later_run_fetches_what_is_new_or_expired(site, crawl, seconds, again):
    site.pages = {"/0": Page(["/1"])}
    crawl.run(SEENLOG_EXPIRE_AFTER=seconds)
    site.pages["/0"].links.append("/new")
    assert sorted(crawl.fetches()) == ["/0", *again, "/new"]


def test_a_running_spider_is_steered(site, crawl, command):
    held = [{"url": path, "meta": {"download_slot": "later"}} for path in ("/a", "/b", "/trap")]
    site.pages = {"/0": Page(["/slow", "/refused", *held]), "/refused": Page(statuses=[403])}
    start, end = site.hold("/0"), site.hold("/slow")
    process = crawl.start_until(lambda: site.log)
    command("host", crawl.store, "later", "--pause")
    command("rules", crawl.store, "--block", "*/trap")
    start.set()
    wait_until(lambda: crawl.queue("failed") == ["/refused"])
    assert any("later" in line and "paused" in line for line in command("hosts", crawl.store))
    assert command("drop", crawl.store, "*/b") == ["dropped 1 entry"]
    assert command("retry", crawl.store) == ["requeued 1 entry"]
    command("host", crawl.store, "later", "--resume")
    assert crawl.tool("push", crawl.store, f"{site.base}/pushed") == "enqueued 1 of 1\n"
    wait_until(lambda: crawl.items == once("/0", "/a", "/refused", "/pushed"))
    assert crawl.tool("forget", crawl.store, f"{site.base}/a") == "forgot 1 of 1\n"
    assert "verdict      new" in crawl.tool("explain", crawl.store, f"{site.base}/a")
    end.set()
    assert process.wait() == 0 and not {"/b", "/trap"} & set(site.log)


def test_a_spider_that_does_not_listen_cannot_be_steered(site, crawl):
    site.hold("/0")
    crawl.start_until(lambda: site.log, SEENLOG_LISTEN=False)
    with pytest.raises(LockedError):
        Store(crawl.store, shared=True)
