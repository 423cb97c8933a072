"""What the parts of the scheduler have in common."""

from collections.abc import Callable
from dataclasses import dataclass

from scrapy import Spider
from scrapy.crawler import Crawler

from seenlog import Store
from seenlog.scrapy._calls import Calls
from seenlog.scrapy._engine import EngineWatch
from seenlog.scrapy._keys import Round


@dataclass
class Run:
    crawler: Crawler
    spider: Spider
    engine: EngineWatch
    store: Store
    calls: Calls
    round: Round
    stop: Callable[[Exception], object]
    """Ends the crawl for an error, with all that is unfinished pending."""

    def __post_init__(self) -> None:
        assert self.crawler.stats is not None and self.crawler.request_fingerprinter is not None
        self.stats, self.settings = self.crawler.stats, self.crawler.settings
        self.fingerprint = self.crawler.request_fingerprinter.fingerprint
        self.ask, self.tell = self.calls.ask, self.calls.tell
        self.is_shared = self.calls.are_threaded
        self.learns_patterns = self.settings.getbool("SEENLOG_PATTERNS")
        self.syncs = self.settings.get("SEENLOG_DURABILITY") == "sync"
