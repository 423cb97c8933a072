"""The scheduler: a request leaves the store only when Scrapy is wholly done with it."""

from __future__ import annotations

import math
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import ExitStack
from functools import partial
from typing import Any, TypeVar

from scrapy import Request, Spider, signals
from scrapy.core import scheduler as stock
from scrapy.crawler import Crawler
from scrapy.dupefilters import BaseDupeFilter
from scrapy.http import Response
from scrapy.pqueues import ScrapyPriorityQueue
from scrapy.utils.asyncio import create_looping_call
from scrapy.utils.defer import deferred_from_coro, maybe_deferred_to_future
from scrapy.utils.misc import load_object
from twisted.internet.defer import Deferred, DeferredList

from seenlog import Error, InvalidError, OutputError
from seenlog.scrapy import _codec, _outages, _pace
from seenlog.scrapy._calls import Calls, ThreadedCalls
from seenlog.scrapy._commands import fail_run, is_trial
from seenlog.scrapy._dupefilter import filters_duplicates, memory_filter
from seenlog.scrapy._ending import end_run
from seenlog.scrapy._engine import EngineWatch
from seenlog.scrapy._feeds import Feeds, begin_history
from seenlog.scrapy._intake import Intake
from seenlog.scrapy._items import Items
from seenlog.scrapy._keys import Round
from seenlog.scrapy._leases import Leases, PrefetchedLeases
from seenlog.scrapy._location import is_fleet, store_location
from seenlog.scrapy._log import describe, logger
from seenlog.scrapy._logins import SHUT_OUT, Logins
from seenlog.scrapy._memory import MemoryQueue, memory_scheduler
from seenlog.scrapy._outcomes import outcome_of
from seenlog.scrapy._pipelines import Pipelines
from seenlog.scrapy._recorder import Recorder
from seenlog.scrapy._refusals import watch_refusals
from seenlog.scrapy._run import Run
from seenlog.scrapy._settings import claim, open_store
from seenlog.scrapy._spool import Spools
from seenlog.scrapy._ticket import Setback, Ticket

_POLL_SECONDS = 0.05
# Nothing is leased while so many calls wait for a slow server. It bounds what a kill repeats.
_LONGEST_BACKLOG = 64
_T = TypeVar("_T")


class Scheduler(stock.BaseScheduler):
    """Keeps Scrapy's queue and duplicate filter in one store, and survives `kill -9`."""

    def __init__(self, crawler: Crawler) -> None:
        self.crawler = crawler
        self._timer = create_looping_call(self._poll)
        self._cleanup = ExitStack()
        self._departed: list[Ticket] = []
        """The engine is done with these, and the store has yet to answer for their links."""
        self._chore: Deferred[None] | None = None
        """The work for the pipelines or the feeds that is under way."""
        self._is_open = False
        self._is_running = False
        self._is_closing = False
        self._is_broken = False
        self._was_idle = False

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> stock.BaseScheduler:  # type: ignore[override]
        if is_trial():
            dupefilter = memory_filter(crawler) if filters_duplicates(crawler) else BaseDupeFilter()
            return memory_scheduler(crawler, dupefilter)
        return cls(crawler)

    def open(self, spider: Spider) -> Deferred[None] | None:
        self.spider = spider
        return Deferred.fromCoroutine(self._open())

    def close(self, reason: str) -> Deferred[None] | None:
        """The store stays open until `spider_closed`, in which a spider may still give items."""
        return Deferred.fromCoroutine(self._close()) if self._is_open else None

    def enqueue_request(self, request: Request) -> bool:
        self._was_idle = False
        return self._guarded(lambda: self._intake.take(request), False)

    def next_request(self) -> Request | None:
        return self._guarded(self._dequeue, None)

    def has_pending_requests(self) -> bool:
        # A broken scheduler says yes, so that the crawl cannot end as "finished".
        return self._guarded(self._has_work, True)

    def __len__(self) -> int:
        return len(self._memory) + self._run.store.stats()["pending"] if self._is_open else 0

    async def _open(self) -> None:
        self._calls = Calls()
        try:
            self._engine = EngineWatch(self.crawler)
            self._memory = MemoryQueue(self.crawler, self.spider)
            location = store_location(self.crawler.settings, self.spider.name)
            if location is None:
                raise InvalidError("seenlog's scheduler has no store: set SEENLOG_DIR or JOBDIR")
            if is_fleet(location) or self.crawler.settings.getbool("SEENLOG_SHARED"):
                self._calls = ThreadedCalls(self._stop)
            queued = await self._calls.ask(self._open_store, location)
            self._assemble()
            await self._logins.load()
            await self._items.pipelines.open()
        except Exception as error:
            fail_run(self.crawler, f"Cannot start the crawl: {error}")
            await self._calls.close(self._cleanup.close)
            raise
        self._is_open = True
        if queued:
            logger.info("Resuming crawl (%d requests scheduled)", queued)
        self._engine.surround_pipelines(self._process_item, self._close_pipelines)
        connect = self.crawler.signals.connect
        connect(self._spider_opened, signals.spider_opened)
        connect(self._engine_started, signals.engine_started)
        connect(self._response_downloaded, signals.response_downloaded)
        connect(self._item_scraped, signals.item_scraped)
        connect(self._items.note_error, signals.item_error)
        connect(self._spider_idle, signals.spider_idle)
        connect(self._spider_closed, signals.spider_closed)
        self._timer.start(_POLL_SECONDS, now=False)

    def _open_store(self, location: str) -> int:
        """Returns how many requests an earlier run has left."""
        settings = self.crawler.settings
        assert self.crawler.request_fingerprinter is not None
        queue = load_object(settings["SCHEDULER_PRIORITY_QUEUE"])
        store = open_store(
            location,
            settings,
            self.crawler.request_fingerprinter,
            least_busy_first=queue is not ScrapyPriorityQueue,
            lease_timeout=math.inf,
            max_attempts=_outages.max_attempts(self.crawler),
            backoff=0,
        )
        self._cleanup.enter_context(store)
        claim(store, settings, self.spider.name)
        _pace.publish(store, settings, self._calls.are_threaded)
        stats = store.stats()
        # Held requests may stay for good, and must not make every later run a resume.
        queued = stats["pending"] - stats["held"] + stats["leased"]
        begin_history(store, Round.has_ever_begun(store))
        crawl = Round(store, queued > 0, stats["expire_after"] is not None)
        self._run = Run(
            self.crawler, self.spider, self._engine, store, self._calls, crawl, self._stop
        )
        return queued + (store._retry_for(SHUT_OUT) if stats["failed"] else 0)

    def _assemble(self) -> None:
        run = self._run
        self._logins = Logins(run)
        self._outages = _outages.Outages(run, self._logins)
        watch_refusals(run)
        spools = Spools(run)
        self._cleanup.callback(spools.close)
        self._items = Items(run, Feeds(run, spools), Pipelines(run, spools), self._page_of)
        self._recorder = Recorder(run, self._items)
        self._leases = PrefetchedLeases(run) if run.is_shared else Leases(run.store)
        self._intake = Intake(
            run, self._recorder, self._logins, self._memory, self._push_was_answered
        )

    def _page_of(self, request: Request) -> bytes:
        """What is the same at each visit. A login's form is not, if it carries a token."""
        if request.method == "POST" and self._logins.is_login(request.url):
            return request.url.encode()
        return self._run.fingerprint(request)

    def _guarded(self, action: Callable[[], _T], otherwise: _T) -> _T:
        """Runs `action`; after any error, stops for good, with all that is unfinished pending.

        Scrapy swallows an exception from `enqueue_request`, and would then let the parent complete
        without its link. One from `next_request` hangs the crawl.
        """
        if self._is_broken or not self._is_open:
            return otherwise
        try:
            return action()
        except Exception as error:
            self._stop(error)
            return otherwise

    async def _await_guarded(self, action: Callable[[], Coroutine[Any, Any, None]]) -> None:
        try:
            if not self._is_broken:
                await action()
        except Exception as error:
            self._stop(error)

    def _stop(self, error: Exception) -> None:
        if self._is_broken:
            return
        self._is_broken = True
        if isinstance(error, InvalidError | OutputError):
            fail_run(self.crawler, f"Stopping the crawl: {error}")
        else:
            advice = "Mend that, and run the spider again to resume"
            fail_run(self.crawler, f"Stopping the crawl: {error}. {advice}", error)
        if self._is_running and not self._is_closing:
            deferred_from_coro(self._engine.close_spider(reason="seenlog_error"))

    def _push_was_answered(self) -> None:
        self._leases.note_push()
        self._engine.wake()

    def _dequeue(self) -> Request | None:
        self._settle()
        if self._items.pipelines.is_behind:
            return None
        if self._engine.has_started_all:
            self._intake.take_waiting(None)
        if (ticket := self._take_from_memory() or self._lease()) is None:
            return None
        self._was_idle = False
        self._logins.note_dispatch(ticket)
        self._engine.admit(ticket)
        return ticket.request

    def _take_from_memory(self) -> Ticket | None:
        while (ticket := self._memory.take()) and ticket.shared:
            if not self._intake.siblings.are_only_read(ticket):
                self._intake.siblings.note_dispatch(ticket)
                break
            self._intake.move_to_store(ticket)
            self._departed.append(ticket)
        return ticket

    def _lease(self) -> Ticket | None:
        is_early = self._engine.may_start_yield_first() or self._intake.unfinished_first
        if is_early or self._logins.is_on_trial:
            return None
        while self._calls.backlog < _LONGEST_BACKLOG and (lease := self._leases.take()):
            if self._engine.would_fill_downloader(lease.group):
                self._recorder.release(lease)
                return None
            try:
                request = _codec.decode(lease.payload, self.spider)
            except Exception as error:  # Most often, a callback has been renamed.
                self._recorder.park(lease, f"restoring the request raised {describe(error)}")
                continue
            self._run.stats.inc_value("scheduler/dequeued/disk")
            self._run.stats.inc_value("scheduler/dequeued")
            meta = request.meta
            if lease.attempts:
                meta["retry_times"] = meta.get("retry_times", 0) + lease.attempts
            is_plain_start = meta.get("is_start_request") and "seenlog_revisit" not in meta
            comes_each_round = bool(is_plain_start and request.dont_filter)
            return Ticket(request, lease, comes_each_round=comes_each_round)
        return None

    def _settle(self) -> None:
        """Retires the requests that the engine has let go of and that no child holds back."""
        newly = self._engine.take_departed()
        for departed in newly:
            self._intake.take_waiting(departed)
            if departed.shared:
                self._intake.siblings.note_departure(departed)
            departed.outcome = outcome_of(departed, self._run.learns_patterns)
            departed.response = None
        candidates, self._departed = self._departed + newly, []
        for departed in candidates:
            if departed.unanswered:
                self._departed.append(departed)
                continue
            self._intake.unfinished_first.discard(departed)
            for ticket in departed.leave_engine():
                self._retire(ticket)

    def _retire(self, ticket: Ticket) -> None:
        if ticket.setback is Setback.SHUT_OUT and ticket.lease and ticket.failure:
            if (steps := self._logins.answer_refusal(ticket)) is None:
                ticket.setback = None
            for step in steps or ():
                self._intake.log_in_again(step, [])
        if self._recorder.set_back(ticket):
            self._memory.seen.difference_update(arrival.key for arrival in ticket.in_memory)
            return
        # Requests that only read what they share could have been stored, and so count as seen.
        sharers = [each for each in ticket.in_memory if each.shared and not ticket.parents]
        keys = [each.key for each in sharers if self._intake.siblings.are_unchanged(each.shared)]
        self._recorder.retire(ticket, keys)

    def _has_work(self) -> bool:
        self._intake.take_waiting(None)
        self._settle()
        is_busy = self._memory or self._intake.unanswered or self._items.pipelines.is_behind
        return bool(is_busy) or not self._leases.are_drained()

    def _poll(self) -> None:
        self._guarded(self._intake.look_at_starts, None)
        self._guarded(self._settle, None)
        self._guarded(self._recorder.catch_up, None)
        is_free = self._chore is None or self._chore.called
        if is_free and self._is_running and not self._is_closing:
            chore = self._items.pipelines.chore() or self._items.feeds.chore()
            self._chore = chore and Deferred.fromCoroutine(self._await_guarded(chore))
        # Requests also become ready unannounced: a rest ends, or someone steers the crawl.
        # An idle spider is left to the heartbeat, by which its `spider_idle` handlers may count.
        if not self._was_idle:
            self._engine.wake()

    async def _spider_opened(self) -> None:
        await _from_scrapy(self._await_guarded(self._items.feeds.open))

    def _engine_started(self) -> None:
        self._is_running = True
        if self._is_broken:
            deferred_from_coro(self._engine.close_spider(reason="seenlog_error"))

    async def _process_item(
        self, item: Any, ticket: Ticket | None, pipelines: Callable[[], Awaitable[None]]
    ) -> None:
        if not self._is_open or self._is_broken:
            return  # Its page stays pending.
        try:
            await self._items.process(item, ticket, pipelines)
        except Error as error:
            self._stop(error)
        if ticket is None:
            self._guarded(self._recorder.retire_lone_items, None)

    def _item_scraped(self, item: object, response: Response | None = None) -> None:
        ticket = self._engine.source_of(response)
        self._guarded(lambda: self._items.hold(item, ticket), None)
        if ticket is None:
            self._guarded(self._recorder.retire_lone_items, None)

    def _response_downloaded(self, response: Response, request: Request) -> None:
        self._guarded(lambda: self._outages.note_response(response, request), None)
        self._guarded(lambda: self._logins.note_response(response, request), None)

    def _spider_idle(self) -> None:
        self._was_idle = True

    async def _close_pipelines(self, close: Callable[[], Awaitable[None]]) -> None:
        self._is_closing = True
        await _from_scrapy(self._await_guarded(self._end_chores))
        try:
            await close()
        except Exception as error:
            advice = "The next run sends this run's items through the pipelines again"
            fail_run(self.crawler, f"A pipeline raised {describe(error)} as it closed. {advice}")
            raise
        try:
            await _from_scrapy(self._items.pipelines.note_clean_close())
        except Exception as error:
            self._stop(error)

    async def _end_chores(self) -> None:
        if self._chore is not None and not self._chore.called:
            await DeferredList([self._chore])
        if self._run.is_shared and self._was_idle:
            await self._items.pipelines.adopt()  # A process that was killed may never come back.
        if self._is_running and not self._is_broken:
            await self._items.pipelines.catch_up()

    async def _close(self) -> None:
        self._is_closing = True
        if self._timer.running:
            self._timer.stop()
        self._guarded(self._settle, None)
        while self._intake.unanswered:
            await DeferredList(list(self._intake.unanswered))
        await self._recorder.pushes.calls.close()
        await self._await_guarded(self._leases.close)
        self._guarded(self._settle, None)

    async def _spider_closed(self) -> None:
        await _from_scrapy(self._finish())

    async def _finish(self) -> None:
        self._guarded(self._recorder.close, None)
        await self._await_guarded(self._items.close)
        try:
            await self._items.feeds.close()
        finally:
            # The engine is idle only once it has read all start requests, or failed to.
            is_idle = self._was_idle and not self._memory
            await self._await_guarded(partial(end_run, self._run, self._items.feeds, is_idle))
            self._is_open = False
            # A clean stop, even inside an exception handler: a full disk is no page's fault.
            await self._calls.close(self._cleanup.close)


async def _from_scrapy(work: Coroutine[Any, Any, None]) -> None:
    """Lets a coroutine that waits for Deferreds be awaited under asyncio."""
    await maybe_deferred_to_future(Deferred.fromCoroutine(work))
