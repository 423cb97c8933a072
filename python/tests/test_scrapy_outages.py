"""A site that is away costs no page, and only pages count as done."""

import json

import pytest
from harness import Page, Site, once, wait_until

PAGES = [f"/{n}" for n in range(1, 18)]


def done(crawl):
    with crawl.reader() as store:
        return store.stats()["done"]


@pytest.mark.parametrize("concurrency", [1, 16])
def test_a_site_that_fails_every_page_is_probed_until_it_is_back(site, crawl, concurrency):
    site.pages = {"/0": Page(PAGES)} | {name: Page(statuses=[503] * 99) for name in PAGES}
    process = crawl.start(CONCURRENT_REQUESTS=concurrency)
    # Only a probe comes so long after the request before it.
    wait_until(lambda: len(site.times) > 3 and site.times[-1] - site.times[-2] > 0.9)
    assert len(site.log) < 2 * len(PAGES)
    for page in site.pages.values():
        page.statuses.clear()
    crawl.finish(process)
    assert crawl.items == once("/0", *PAGES) and done(crawl) == 18


def test_an_outage_does_not_park_the_only_page_in_the_queue(site, crawl):
    site.pages = {"/0": Page(["/1"]), "/1": Page(["/bad"], statuses=[503] * 4)}
    site.pages |= {"/robots.txt": Page(statuses=[503] * 2), "/bad": Page(statuses=[503] * 99)}
    crawl.run(exit_code=1)
    assert crawl.items == once("/0", "/1") and crawl.queue("failed") == ["/bad"]


def test_a_site_that_stays_away_is_named_and_the_same_line_resumes(site, crawl, command):
    site.pages = {"/0": Page(PAGES, headers={"Connection": "close"})}
    gate, settings = site.hold("/0"), {"ROBOTSTXT_OBEY": True, "SEENLOG_MAX_OUTAGE": 1}
    site.pages["/robots.txt"] = Page(headers={"Connection": "close"})
    process = crawl.start_until(lambda: "/0" in site.log, **settings)
    site.shutdown()
    site.socket.close()
    gate.set()
    assert process.wait() == 1 and "Gave up waiting for 127.0.0.1" in crawl.log
    assert crawl.queue("pending") == sorted(PAGES) and crawl.queue("failed") == []

    # Its robots.txt cannot be fetched at first either, and must bind once it can.
    process = crawl.start_until(lambda: "rests for" in crawl.log, ROBOTSTXT_OBEY=True)
    again = Site(site.server_port)
    again.pages = {"/robots.txt": Page(body="User-agent: *\nDisallow: /9")}
    with again:
        command("host", crawl.store, "127.0.0.1", "--resume")  # Now all wait for it at once.
        crawl.finish(process)
    assert crawl.items == once("/0", *(set(PAGES) - {"/9"}))


def test_an_errback_hears_of_a_dead_link(site, crawl):
    crawl.use_spider("""
class Checker(spider.Plain, scrapy.Spider):
    async def start(self):
        yield scrapy.Request(json.loads(self.starts)[0], errback=self.dead)

    def dead(self, failure):
        yield {"name": "dead"}
""")
    with Site() as gone:
        crawl.starts = [gone.base]
    crawl.run(exit_code=1)
    assert crawl.items == once("dead") and crawl.queue("pending") == []


@pytest.mark.parametrize("shared", ["alone", "folder", "fleet"], indirect=True)
def test_retries_and_redirects_do_not_count_as_done(site, crawl, shared):
    site.pages = {
        "/0": Page(["/busy", "/moved", "/back", {"url": "/own", "errback": True}, "/changed"]),
        "/busy": Page(statuses=[503, 503]),
        "/moved": Page(redirect="/new"),
        "/back": Page(redirect="/busy"),
        "/own": Page(statuses=[503] * 3),
        "/changed": Page(statuses=[503], cookie="retry=1"),
    }
    middlewares = json.dumps({"spider.ChangesRetries": 560})
    crawl.run(DOWNLOADER_MIDDLEWARES=middlewares, CONCURRENT_REQUESTS=1)
    assert crawl.items == once("/0", "/busy", "/new", "/own", "/changed") and done(crawl) == 5
    assert crawl.queue("failed") == []


def test_a_cached_failure_does_not_park_a_page_again(site, crawl, command):
    site.pages = {"/0": Page(["/1"]), "/1": Page(statuses=[429] * 3)}
    crawl.run(HTTPCACHE_ENABLED=True, exit_code=1)
    assert crawl.queue("failed") == ["/1"] and site.hits["/1"] == 3
    command("retry", crawl.store)
    crawl.run(HTTPCACHE_ENABLED=True)
    assert crawl.items == once("/0", "/1")
