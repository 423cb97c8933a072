"""The other crawlers, each asked to wait a second between two requests to a host."""

import sys
from pathlib import Path

from server import HERE, build

# After Scrapy's own page on broad crawls. It finds links as cheaply as Scrapy allows.
SPIDER = """
import scrapy

class Spider(scrapy.Spider):
    name = "wide"
    start_urls = open("seeds").read().split()
    custom_settings = dict(
        CONCURRENT_REQUESTS=500, CONCURRENT_REQUESTS_PER_DOMAIN=1, DOWNLOAD_DELAY=1,
        RANDOMIZE_DOWNLOAD_DELAY=False, ROBOTSTXT_OBEY=True, COOKIES_ENABLED=False,
        RETRY_ENABLED=False, LOG_LEVEL="ERROR", REACTOR_THREADPOOL_MAXSIZE=20,
        SCHEDULER_PRIORITY_QUEUE="scrapy.pqueues.DownloaderAwarePriorityQueue", DEPTH_PRIORITY=1,
        SCHEDULER_MEMORY_QUEUE="scrapy.squeues.FifoMemoryQueue",
        TELNETCONSOLE_ENABLED=False, REMOTE_CONTROL_ENABLED=False,
    )
    seen = set(start_urls)

    def parse(self, response):
        hrefs = response.selector.root.xpath("//a/@href", smart_strings=False)
        urls = set(map(response.urljoin, {href.partition("#")[0] for href in hrefs})) - self.seen
        self.seen |= urls
        yield from map(scrapy.Request, urls)
"""

PEERS = ["scrapy", "wget2", "spider"]


def command(name: str, folder: Path) -> list[str]:
    if name == "scrapy":
        (folder / "wide.py").write_text(SPIDER)
        return [sys.executable, "-m", "scrapy", "runspider", "wide.py"]
    if name == "wget2":
        # Its wait is each thread's own, so it needs a thread for each host.
        flags = "-q -r -l 0 --no-proxy --delete-after -i seeds --wait 1 --max-threads 2000"
        return ["wget2", *flags.split()]
    return [str(build(HERE / "spider", "spider-peer")), "seeds"]
