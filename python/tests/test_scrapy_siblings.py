"""Requests that share an object give the items that they give under plain Scrapy."""

import pytest
from harness import Page, once

PARTS = [f"/part/{n}" for n in range(40)]

GATHERING = """
class Gathering(spider.Plain, scrapy.Spider):
    everything = []

    async def start(self):
        yield scrapy.Request(self.base + "/0")
        names = []
        for path in ("/a", "/b"):
            yield scrapy.Request(self.base + path, self.pair, meta={"names": names})

    def pair(self, response):
        response.meta["names"].append(response.json()["name"])
        if len(response.meta["names"]) == 2:
            yield {"name": "pair"}

    def parse(self, response):
        links, parts = response.json()["links"], []
        for link in links:
            context = {"parts": parts, "count": len(links)}
            yield response.follow(link, self.part, cb_kwargs={"context": context})

    def part(self, response, context):
        context["parts"].append(response.json()["name"])
        if len(context["parts"]) == context["count"]:
            yield {"name": " ".join(sorted(context["parts"]))}
"""

READING = """
class Reading(spider.Plain, scrapy.Spider):
    async def start(self):
        yield scrapy.Request(self.base + "/0", dont_filter=True)

    def parse(self, response):
        shop, links = {"name": "shop"}, response.json()["links"]
        yield from response.follow_all(links, self.part, cb_kwargs={"shop": shop})

    def part(self, response, shop):
        yield {"name": shop["name"] + response.json()["name"]}
"""


@pytest.mark.parametrize("settings", [{}, {"SEENLOG_SHARED": True}])
def test_a_list_that_siblings_fill_is_whole_even_after_a_kill(site, crawl, settings):
    crawl.use_spider(GATHERING)
    site.pages = {
        "/0": Page(PARTS),
        PARTS[5]: Page(statuses=[503]),
        PARTS[6]: Page(redirect="/moved"),
    }
    gate = site.hold(PARTS[0], "/b")
    crawl.kill_when(lambda: set(PARTS) <= set(site.log), **settings)
    gate.set()
    crawl.run(**settings)
    assert crawl.items == once("pair", " ".join(sorted({*PARTS, "/moved"} - {PARTS[6]})))


def test_requests_that_only_read_what_they_share_are_stored_and_seen(site, crawl):
    crawl.use_spider(READING)
    site.pages = {"/0": Page(PARTS)}
    crawl.kill_at(PARTS[20], CONCURRENT_REQUESTS=2)
    site.log.clear()
    crawl.run()
    crawl.run()
    assert site.log == [PARTS[20], "/0"] and crawl.items == once(*(f"shop{part}" for part in PARTS))
