"""Several processes on one crawl: on a fleet, or on a shared folder."""

import time
from collections import Counter

import pytest
from harness import Page, generate, once, read_items, wait_until

from seenlog import Store


def start_together(crawl, count, **settings):
    """One by one, so that the first is a shared folder's writer."""
    feeds = [crawl.folder / f"{n}.jsonl" for n in range(count)]
    return [crawl.join("-o", feed, **settings) for feed in feeds], feeds


def are_logs_clean(crawl):
    logs = "".join(log.read_text() for log in crawl.folder.glob("run-*.log"))
    return "hunter2" not in logs and "ERROR" not in logs


@pytest.mark.parametrize("shared", ["fleet"], indirect=True)
def test_several_processes_share_a_crawl(site, shared):
    site.pages, expected = generate(400)
    # With one page held up, the others have nothing to do, and must not end.
    gate = site.hold("/3")
    workers, feeds = start_together(shared, 3, DOWNLOAD_DELAY=0.005)
    gate.set()
    shared.finish(*workers)
    shares = list(map(read_items, feeds))
    assert sum(shares, Counter()) == once(*expected) and all(shares) and are_logs_clean(shared)


@pytest.mark.parametrize("comes_back", [True, False])
def test_the_feeds_together_hold_each_item_once_though_a_process_is_killed(
    site, shared, comes_back
):
    site.pages, expected = generate(400)
    first, last = site.hold("/0"), site.hold("/399")
    workers, feeds = start_together(shared, 2, CONCURRENT_REQUESTS_PER_DOMAIN=64)
    first.set()
    wait_until(lambda: all(read_items(feed).total() > 10 for feed in feeds))
    workers[0].kill()
    workers.pop(0).wait()
    with feeds[0].open("a") as feed:
        feed.write('{"name": "unrecorded"}\n{"to')
    if comes_back:
        workers += start_together(shared, 1, CONCURRENT_REQUESTS_PER_DOMAIN=64)[0]
    last.set()
    shared.finish(*workers)

    assert read_items(feeds[0]) + read_items(feeds[1]) == once(*expected)
    assert feeds[0].read_text().endswith("}\n")
    assert are_logs_clean(shared) and not list(shared.folder.glob(".*.seenlog"))


def test_the_delay_and_the_limit_bind_all_processes_together(site, shared):
    pages = [f"/{n}" for n in range(1, 13)]
    site.pages = {"/0": Page(pages)}
    start, rest = site.hold("/0"), site.hold(*pages)
    settings = {"DOWNLOAD_DELAY": 0.2, "CONCURRENT_REQUESTS_PER_DOMAIN": 3}
    workers, _ = start_together(shared, 2, **settings)
    start.set()
    wait_until(lambda: len(site.log) >= 4)
    time.sleep(0.6)
    assert len(site.log) == 4

    opened = time.monotonic()
    rest.set()
    shared.finish(*workers)
    assert site.hits == once("/0", *pages)
    # None of the last nine can have been leased before a place was free.
    assert site.times[-1] - opened >= 8 * 0.2 - 0.05


def test_settings_become_the_stores_but_do_not_undo_steering(shared):
    def paces():
        with shared.reader() as store:
            return [(host["delay"], host["per_host"]) for host in map(store.host, ("*", "a.test"))]

    slots = '{"a.test": {"concurrency": 32}}'
    shared.run(DOWNLOAD_DELAY=0.01, DOWNLOAD_SLOTS=slots)
    assert paces() == [(0.01, 8), (0.01, 32)]
    with Store(shared.settings["SEENLOG_DIR"]) as store:
        store.set_host("*", delay=0.02, per_host=2)
    shared.run(DOWNLOAD_DELAY=0.01, CONCURRENT_REQUESTS_PER_DOMAIN=4)
    assert paces() == [(0.02, 4), (0.01, 4)]


def test_two_processes_cannot_write_one_feed(site, shared):
    gate = site.hold("/0")
    first = shared.start_until(lambda: site.log)
    assert shared.run(exit_code=1)["finish_reason"] == "seenlog_error"
    assert "give each writer a file of its own" in shared.log
    gate.set()
    assert first.wait() == 0 and shared.items == once("/0")


@pytest.mark.parametrize("reactor", [None, "twisted.internet.pollreactor.PollReactor"])
def test_requests_meet_the_same_ends_as_in_a_store_of_ones_own(site, crawl, server, reactor):
    in_memory = [{"url": path, "callback": "lambda"} for path in ("/lambda", "/lambda", "/1")]
    site.pages = {
        "/0": Page(["/1", "/1", "/trap", "/busy", "/raises"]),
        "/1": Page(["/moved", "/back", {"url": "/huge", "huge": True}, *in_memory]),
        "/moved": Page(redirect="/new"),
        "/back": Page(redirect="/1"),
        "/busy": Page(statuses=[503]),
        "/raises": Page(act="raises late"),
    }
    crawl.settings["SEENLOG_DIR"] = server.address
    crawl.settings |= {"TWISTED_REACTOR": reactor} if reactor else {}
    with Store(server.address, key_scheme="mine") as store:
        store.change_rules(add=[("block", "*/trap")])
    stats = crawl.run(fault="on", SEENLOG_KEY_SCHEME="mine", exit_code=1)
    assert crawl.items == once("/0", "/1", "/new", "/huge", "/lambda", "/busy", "/raises")
    assert (stats["dupefilter/filtered"], stats["scheduler/unserializable"]) == (4, 2)
    assert stats["seenlog/refused"] == stats["seenlog/failed"] == 1
    assert stats["dropped"] == 5 and stats["finish_reason"] == "finished"


WATCHFUL = """
class Watchful(spider.Plain, scrapy.Spider):
    def parse(self, response):
        page = response.json()
        if page["name"] == "/0":
            server = self.settings.getint("SERVER_PID")
            os.kill(server, signal.SIGSTOP)
            # Only a reactor that goes on turning can wake the server.
            asyncio.get_event_loop().call_later(1, os.kill, server, signal.SIGCONT)
        yield {"name": page["name"]}
        yield from response.follow_all(page["links"])
"""


def test_a_server_that_hangs_does_not_block_the_reactor(site, crawl, server):
    crawl.use_spider(WATCHFUL)
    site.pages = {"/0": Page(["/1", "/2"])}
    crawl.run(SEENLOG_DIR=server.address, SERVER_PID=server.process.pid)
    assert crawl.items == once("/0", "/1", "/2") and "ERROR" not in crawl.log


def test_a_server_that_is_gone_stops_the_crawl(site, crawl, server):
    site.pages["/0"] = Page(["/1"])
    gate = site.hold("/0")
    address = server.address.replace("#", "?retry_for=1#")
    process = crawl.start_until(lambda: site.log, SEENLOG_DIR=address)
    server.stop()
    gate.set()
    assert process.wait() == 1
    assert "'finish_reason': 'seenlog_error'" in crawl.log and site.log == ["/0"]
