"""Watches requests go through Scrapy's engine. All use of the engine's private parts is here.

No signal says that a request is wholly done, which page a new request came from, that a download
failed for good, or that a callback closed the spider. Nor can a middleware say all of that, and
it would need a setting of its own. So a few methods are observed, and the start requests.
"""

import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from operator import attrgetter
from typing import Any

import scrapy
from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider, IgnoreRequest
from scrapy.http import Response
from twisted.python.failure import Failure

from seenlog import UnsupportedError
from seenlog.scrapy._log import describe
from seenlog.scrapy._ticket import Ticket, is_first

_PRIVATE_PARTS = (
    "_slot.inprogress",
    "_slot.nextcall.schedule",
    "_start",
    "_handle_downloader_output",
    "scraper.handle_spider_error",
    "scraper._process_spidermw_output_async",
    "scraper.start_itemproc_async",
    "scraper.itemproc.process_item_async",
    "scraper.itemproc.close_spider_async",
    "downloader.middleware.methods",
    "downloader.get_slot_key",
    "close_spider_async",
)
_PLACES_WITHOUT_A_LIMIT = 64
# A `start()` that waits for something before its first request must not stall a resume for good.
_PATIENCE_SECONDS = 5


class EngineWatch:
    def __init__(self, crawler: Crawler) -> None:
        self._engine: Any = crawler.engine
        _require_private_parts(self._engine)
        self.close_spider = self._engine.close_spider_async
        # Keyed by identity: retries and redirects copy `meta`, so nothing can be kept there.
        self._tickets: dict[Request, Ticket] = {}
        self._results: dict[Response | Failure, Ticket] = {}
        self._downloads: dict[Ticket, str] = {}
        self._slot_loads: Counter[str] = Counter()
        # The engine schedules a request in the same turn in which it is observed.
        self._last_output: tuple[object, Ticket | None] = (None, None)
        self._last_start: object = None
        self._may_yield_first = self._engine._start is not None
        """True until `start()` ends, or yields a request that is not marked to run first."""
        self._deadline: float | None = None
        self.start_error: Exception | None = None
        """In older versions of Scrapy, nothing else tells that `start()` did not reach its end."""
        self._on_download: Callable[[Ticket, Any], None] = lambda ticket, result: None

        scraper = self._engine.scraper
        _observe(self._engine, "_handle_downloader_output", self._downloaded)
        _observe(scraper, "_process_spidermw_output_async", self._yielded)
        _observe(scraper, "handle_spider_error", self._raised)
        if self._engine._start is not None:
            self._engine._start = self._watch_start(self._engine._start)
        crawler.signals.connect(self._item_error, signals.item_error)

    def watch_downloads(
        self,
        on_error: Callable[[Request, Exception], None],
        on_result: Callable[[Ticket, Request | Response | Failure], None],
    ) -> None:
        """`on_error` comes before any middleware's `process_exception`."""
        self._engine.downloader.middleware.methods["process_exception"].appendleft(on_error)
        self._on_download = on_result

    def surround_pipelines(
        self,
        on_item: Callable[[Any, Ticket | None, Callable[[], Awaitable[None]]], Awaitable[None]],
        on_close: Callable[[Callable[[], Awaitable[None]]], Awaitable[None]],
    ) -> None:
        """Each is given the call in whose place it runs."""
        scraper = self._engine.scraper
        process = scraper.start_itemproc_async

        async def surrounded(item: Any, *, response: Response | Failure | None) -> None:
            await on_item(item, self.source_of(response), partial(process, item, response=response))

        scraper.start_itemproc_async = surrounded
        scraper.itemproc.close_spider_async = partial(on_close, scraper.itemproc.close_spider_async)

    @property
    def has_started_all(self) -> bool:
        return self._engine._start is None

    def may_start_yield_first(self) -> bool:
        self._deadline = self._deadline or time.monotonic() + _PATIENCE_SECONDS
        return self._may_yield_first and time.monotonic() < self._deadline

    async def download(self, request: Request) -> Response:
        """Fetches a request that is no page of the crawl."""
        if self._engine._slot is None or self._engine._slot.closing is not None:
            raise ConnectionAbortedError("the spider is closing")
        response: Response = await self._engine.download_async(request)
        return response

    def ticket_of(self, request: Request) -> Ticket | None:
        return self._tickets.get(request)

    def admit(self, ticket: Ticket) -> None:
        self._tickets[ticket.request] = ticket
        ticket.slot = self._downloads[ticket] = self.slot_of(ticket.request)
        self._slot_loads[ticket.slot] += 1

    def take_departed(self) -> list[Ticket]:
        """The tickets whose links are scheduled and whose items are through the pipelines."""
        in_progress = self._engine._slot.inprogress
        requests = [request for request in self._tickets if request not in in_progress]
        departed = [self._tickets.pop(request) for request in requests]
        if departed:
            self._results = {
                result: ticket
                for result, ticket in self._results.items()
                if ticket.request in self._tickets
            }
        for ticket in departed:
            self._end_download(ticket)
        return departed

    def tickets(self) -> list[Ticket]:
        return list(self._tickets.values())

    def source_of(self, response: Response | Failure | None) -> Ticket | None:
        return None if response is None else self._results.get(response)

    def parent_of(self, request: Request) -> Ticket | None:
        """The request whose callback, retry or redirect gave this one, if that is known."""
        output, parent = self._last_output
        self._last_output = (None, None)
        return parent if output is request else None

    def is_start(self, request: Request) -> bool:
        start, self._last_start = self._last_start, None
        return start is request

    def slot_of(self, request: Request) -> str:
        return str(self._engine.downloader.get_slot_key(request))

    def would_fill_downloader(self, slot: str) -> bool:
        """Whether one more request would only wait its turn, in the last place left to others."""
        downloader = self._engine.downloader
        load = self._slot_loads[slot]
        if not 0 < downloader.total_concurrency - 1 <= load:
            return False
        own_settings = downloader.per_slot_settings.get(slot, {})
        return bool(load >= own_settings.get("concurrency", downloader.domain_concurrency))

    def free_places(self) -> int:
        downloader = self._engine.downloader
        if not downloader.total_concurrency:
            return _PLACES_WITHOUT_A_LIMIT
        return int(max(1, downloader.total_concurrency - len(downloader.active)))

    def wake(self) -> None:
        """Has the engine ask for requests now, not at its next five-second heartbeat."""
        if self._engine._slot is not None:
            self._engine._slot.nextcall.schedule()

    def _end_download(self, ticket: Ticket) -> None:
        if (slot := self._downloads.pop(ticket, None)) is not None:
            self._slot_loads[slot] -= 1
            if not self._slot_loads[slot]:
                del self._slot_loads[slot]

    def _downloaded(self, result: Request | Response | Failure, request: Request) -> None:
        if (ticket := self._tickets.get(request)) is None:
            return
        self._end_download(ticket)
        if isinstance(result, Request):
            self._last_output = (result, ticket)
            ticket.successor = result
        else:
            self._results[result] = ticket
            ticket.response = result if isinstance(result, Response) else None
            if isinstance(result, Failure) and isinstance(result.value, IgnoreRequest):
                ticket.skipped = str(result.value) or "a middleware ignored it"
        self._on_download(ticket, result)

    def _yielded(self, output: object, response: Response | Failure) -> None:
        self._last_output = (output, self._results.get(response))

    def _raised(self, failure: Failure, request: Request, response: object) -> None:
        if (ticket := self._tickets.get(request)) is None:
            return
        if isinstance(failure.value, CloseSpider):
            ticket.interrupted = True
        else:
            ticket.fail(f"the callback raised {describe(failure.value)}")

    def _item_error(self, response: Response | Failure | None, failure: Failure) -> None:
        if ticket := self.source_of(response):
            ticket.fail(f"an item raised {describe(failure.value)}")

    async def _watch_start(self, start: AsyncIterator[object]) -> AsyncIterator[object]:
        try:
            async for output in start:
                self._last_start = output
                if isinstance(output, Request) and not is_first(output):
                    self._may_yield_first = False
                yield output
        except Exception as error:
            self.start_error = error
            raise
        finally:
            self._may_yield_first = False


def _require_private_parts(engine: object) -> None:
    for name in _PRIVATE_PARTS:
        try:
            attrgetter(name)(engine)
        except AttributeError:
            raise UnsupportedError(
                f"seenlog cannot tell when a request is done: Scrapy {scrapy.__version__} has no "
                f"engine.{name}. Install a version of Scrapy from 2.14 to 2.19."
            ) from None


def _observe(owner: object, method_name: str, observer: Callable[..., None]) -> None:
    """Has `observer` see the arguments of each call of one object's method, before it runs."""
    method = getattr(owner, method_name)

    def observed(*args: object) -> object:
        observer(*args)
        return method(*args)

    setattr(owner, method_name, observed)
