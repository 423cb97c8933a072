"""The seen-set alone, for the stock scheduler."""

from __future__ import annotations

from contextlib import ExitStack
from tempfile import TemporaryDirectory

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.dupefilters import BaseDupeFilter, RFPDupeFilter
from scrapy.utils.misc import load_object

from seenlog.scrapy._commands import is_trial
from seenlog.scrapy._location import store_location
from seenlog.scrapy._log import logger
from seenlog.scrapy._settings import open_store


class DupeFilter(RFPDupeFilter):
    """Scrapy's duplicate filter, with its fingerprints in a store and so in bounded memory.

    It cannot make a resume safe alone: a request is marked seen when it is scheduled, so one that
    was waiting in a lost queue is filtered for ever. `Scheduler` does, and does not need this.
    """

    def __init__(self, crawler: Crawler) -> None:
        debug = crawler.settings.getbool("DUPEFILTER_DEBUG")
        super().__init__(debug=debug, fingerprinter=crawler.request_fingerprinter)
        self._crawler = crawler
        self._cleanup = ExitStack()

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> RFPDupeFilter:  # type: ignore[override]
        return memory_filter(crawler) if is_trial() else cls(crawler)

    def open(self) -> None:
        settings, spider = self._crawler.settings, self._crawler.spider
        location = store_location(settings, spider.name if spider else None)
        if location is None:
            location = self._cleanup.enter_context(TemporaryDirectory(prefix="seenlog-"))
        store = open_store(location, settings, self.fingerprinter)
        self._store = self._cleanup.enter_context(store)

    def request_seen(self, request: Request) -> bool:
        return not self._store.add(self.fingerprinter.fingerprint(request))

    def close(self, reason: str) -> None:
        self._cleanup.close()


def memory_filter(crawler: Crawler) -> RFPDupeFilter:
    """Scrapy's own filter, with no file even if `JOBDIR` is set."""
    debug = crawler.settings.getbool("DUPEFILTER_DEBUG")
    return RFPDupeFilter(debug=debug, fingerprinter=crawler.request_fingerprinter)


def filters_duplicates(crawler: Crawler) -> bool:
    dupefilter = load_object(crawler.settings["DUPEFILTER_CLASS"])
    if dupefilter not in (BaseDupeFilter, RFPDupeFilter, DupeFilter):
        logger.warning(
            "DUPEFILTER_CLASS is ignored. To change which requests count as the same, set "
            "REQUEST_FINGERPRINTER_CLASS."
        )
    return dupefilter is not BaseDupeFilter
