"""Scrapy's own kinds of spider, request and pipeline, each killed and resumed."""

import pytest
from harness import Page, once

LEAVES = [f"/leaf/{n}" for n in range(6)]

HEAD = """
from scrapy.linkextractors import LinkExtractor

class Base:
    name = "own"

    def __init__(self, **arguments):
        super().__init__(**arguments)
        self.start_urls = self.sitemap_urls = [self.base + "/index"]

    def leaf(self, response):
        yield {"name": response.json()["name"]}
"""

SITEMAP = """
class Own(Base, scrapy.spiders.SitemapSpider):
    sitemap_rules = [("/leaf/", "leaf")]
"""

CRAWL = """
class Own(Base, scrapy.spiders.CrawlSpider):
    rules = [scrapy.spiders.Rule(LinkExtractor("/leaf/"), callback="leaf")]
"""

FORM = """
class Own(Base, scrapy.Spider):
    def parse(self, response):
        for form in [{"n": str(n)} for n in range(6)]:
            yield scrapy.FormRequest(self.base + "/form", formdata=form, callback=self.leaf)
"""

MEDIA = """
class Own(Base, scrapy.Spider):
    custom_settings = {
        "ITEM_PIPELINES": {"scrapy.pipelines.files.FilesPipeline": 1},
        "FILES_STORE": "files",
    }

    def parse(self, response):
        yield from response.follow_all(css="a", callback=self.with_file)

    def with_file(self, response):
        yield {"name": response.json()["name"], "file_urls": [response.url + ".txt"]}
"""


def index(site, source):
    if source is SITEMAP:
        urls = "".join(f"<url><loc>{site.base}{leaf}</loc></url>" for leaf in LEAVES)
        return Page(body=f"<urlset>{urls}</urlset>", headers={"Content-Type": "application/xml"})
    return Page(body="".join(f'<a href="{leaf}">a</a>' for leaf in LEAVES))


@pytest.mark.parametrize(
    ("source", "names", "suffix"),
    [
        pytest.param(SITEMAP, LEAVES, "", id="SitemapSpider"),
        pytest.param(CRAWL, LEAVES, "", id="CrawlSpider"),
        pytest.param(FORM, [f"/form n={n}" for n in range(6)], "", id="FormRequest"),
        pytest.param(MEDIA, LEAVES, ".txt", id="FilesPipeline"),
    ],
)
def test_a_kill_loses_and_repeats_no_item(site, crawl, source, names, suffix):
    crawl.use_spider(HEAD + source)
    stalled = [name + suffix for name in names[:3]]
    site.pages = {"/index": index(site, source)}
    gate = site.hold(*stalled)

    def is_half_done():
        return set(stalled) <= set(site.log) and crawl.items.total() == 3 == len(
            crawl.queue("pending")
        )

    crawl.kill_when(is_half_done)
    gate.set()
    site.log.clear()
    crawl.run()
    assert crawl.items == once(*names) and set(site.log) == {*names[:3], *stalled}
    if source is MEDIA:
        assert len(list((crawl.folder / "files").rglob("*.txt"))) == len(names)
