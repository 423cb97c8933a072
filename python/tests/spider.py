"""The spider of every test. Pages say what to follow and how to misbehave; `fault` arms it."""

import asyncio
import hashlib
import json
import os
import resource
import signal
from pathlib import Path
from urllib.parse import urljoin, urlsplit

import scrapy
from scrapy.exceptions import CloseSpider, DropItem
from scrapy.extensions.feedexport import BlockingFeedStorage


def kill_9():
    os.kill(os.getpid(), signal.SIGKILL)


class Pipeline:
    async def process_item(self, item):
        act = item.pop("act")
        if act == "pipeline raises":
            raise OSError("the database is down")
        if act == "pipeline drops":
            raise DropItem("not wanted")
        if act == "pipeline stalls and dies":
            await asyncio.sleep(1)
            kill_9()
        return item


class SiteSpider(scrapy.Spider):
    name = "site"

    @classmethod
    def update_settings(cls, settings):
        settings.set("ITEM_PIPELINES", {Pipeline: 1})

    async def start(self):
        for link in json.loads(self.starts):
            if link == "raise":
                if self.fault:
                    raise OSError("the list of seeds is cut short")
            elif link == "stall":
                if self.fault:
                    await asyncio.Event().wait()
            else:
                yield self.request(link, dont_filter=True)

    def request(self, link, **options):
        options |= {"url": link} if isinstance(link, str) else link
        options["url"] = urljoin(self.base, options["url"])
        if options.get("callback") == "lambda":
            options["callback"] = lambda response: self.parse(response)
        elif options.get("callback") == "old_name":
            options["callback"] = self.old_name
        if "errback" in options:
            options["errback"] = self.try_again
        if options.pop("huge", False):
            options["meta"] = {"blob": bytes(65 << 20)}
        boost = options.pop("boost", 0)
        request = scrapy.Request(**options)
        request.priority += boost
        return request

    @classmethod
    def from_crawler(cls, crawler, **arguments):
        spider = super().from_crawler(crawler, **arguments)
        if spider.fault != "renamed":
            spider.old_name = spider.renamable
        crawler.signals.connect(spider.count_drop, scrapy.signals.request_dropped)
        return spider

    def count_drop(self):
        self.crawler.stats.inc_value("dropped")

    def renamable(self, response):
        return self.parse(response)

    def try_again(self, failure):
        yield failure.request.replace(dont_filter=True)

    def parse(self, response):
        page = response.json()
        act = page["act"] if self.fault else None
        if act == "dies":
            kill_9()
        if act == "raises":
            raise KeyError("price")
        if act == "closes":
            raise CloseSpider("banned")
        if act == "fills the disk":
            self.fill_disk()
        if act == "crawls directly":
            for link in page.pop("links"):
                self.crawler.engine.crawl(self.request(link))
        for link in page.get("links", ()):
            yield self.request(link)
        if act == "unexportable item":
            yield {"name": object(), "act": None}
        yield {"name": page["name"], "act": act}
        if act == "closes late":
            raise CloseSpider("enough")
        if act == "raises late":
            raise KeyError("price")

    def fill_disk(self):
        """Has every write fail until the first request is dropped: a disk that fills briefly."""
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, before[1]))
        self.make_room = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, before)
        self.crawler.signals.connect(self.make_room, scrapy.signals.request_dropped)

    def closed(self, reason):
        stats = {**self.crawler.stats.get_stats(), "finish_reason": reason}
        Path(f"stats-{os.getpid()}.json").write_text(json.dumps(stats, default=str))


class Plain:
    """The start of a test's own spider."""

    name = "own"

    async def start(self):
        yield scrapy.Request(self.base + "/0")


class PathFingerprinter:
    """Ignores the query, and gives more bytes than a digest has."""

    def fingerprint(self, request):
        return bytes(32) + hashlib.sha256(request.url.partition("?")[0].encode()).digest()


class RemoteStorage(BlockingFeedStorage):
    """Uploads to the current folder."""

    def __init__(self, uri, *, feed_options=None):
        self.path = Path(urlsplit(uri).path[1:])

    def _store_in_thread(self, file):
        with file:
            file.seek(0)
            self.path.write_bytes(file.read())


class ChangesRetries:
    def process_response(self, request, response):
        if response.status == 503 and request.url.endswith("/changed"):
            request.meta["dont_merge_cookies"] = True
            request.headers["Cookie"] = "retry=1"
        return response


class ChangedEngine:
    """An extension that makes the engine look like that of a Scrapy yet to come."""

    @classmethod
    def from_crawler(cls, crawler):
        from scrapy.core import engine

        class Slot(engine._Slot):
            def __init__(self, *arguments):
                super().__init__(*arguments)
                del self.inprogress

            async def close(self):
                pass

        engine._Slot = Slot
        return cls()
