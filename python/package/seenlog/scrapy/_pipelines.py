"""Keeps what goes into the pipelines until they have stored it, and sends it again after a crash.

A pipeline may hold items in a buffer, or in a transaction that only `close_spider` commits.
"""

import time
from collections.abc import Callable, Coroutine
from itertools import islice
from typing import Any

from scrapy.exceptions import DropItem
from scrapy.utils.defer import deferred_from_coro, ensure_awaitable
from twisted.internet.defer import DeferredList

from seenlog.scrapy._commands import fail_run
from seenlog.scrapy._log import describe, logger
from seenlog.scrapy._run import Run
from seenlog.scrapy._spool import Row, Spool, Spools, freeze

_KIND = "pipelines"
_HOOK = "seenlog_flush"
_FLUSH_SECONDS = 1
# What database drivers raise for a row that they have already.
_ALREADY_STORED = {"IntegrityError", "DuplicateKeyError"}


class Pipelines:
    def __init__(self, run: Run, spools: Spools) -> None:
        assert run.crawler.engine is not None
        self._run = run
        self._spools = spools
        self._manager: Any = run.crawler.engine.scraper.itemproc
        # Scrapy's own have stored their files by the time an item leaves them.
        self._pipelines = [
            pipeline
            for pipeline in getattr(self._manager, "middlewares", [self._manager])
            if not type(pipeline).__module__.startswith("scrapy.pipelines.")
        ]
        self._hooks = _hooks(self._pipelines)
        self.spool: Spool | None = None
        self._left: list[Spool] = []
        """Those of killed runs, whose items have yet to be sent again."""
        self._sent: list[Spool] = []
        self._refused: list[Row] = []
        self._flushed = 0
        self._next_flush = 0.0

    @property
    def is_behind(self) -> bool:
        return bool(self._left)

    async def open(self) -> None:
        if self._pipelines:
            await self.adopt()
            self.spool = await self._run.ask(self._spools.create, _KIND)

    async def adopt(self) -> None:
        if self._pipelines:
            self._left += await self._run.ask(self._spools.take_all, _KIND)

    async def catch_up(self) -> None:
        at_once = max(1, self._run.settings.getint("CONCURRENT_ITEMS"))
        while self._left:
            spool, count = self._left[0], 0
            items = (item for _, item in spool.items(0, spool.last))
            while some := list(islice(items, at_once)):
                await DeferredList([deferred_from_coro(self._send(item)) for item in some])
                count += len(some)
            if count:
                logger.info("Sent %d items of a killed run through the pipelines again.", count)
            self._sent.append(self._left.pop(0))
            if not count:
                await self._run.ask(self._spools.remove, self._sent.pop())

    async def _send(self, item: object) -> None:
        frozen = freeze(item)
        try:
            await self._manager.process_item_async(item)
        except DropItem:
            pass
        except Exception as error:
            if _ALREADY_STORED.isdisjoint(kind.__name__ for kind in type(error).__mro__):
                if not self._refused:
                    logger.exception("An item of a killed run raised %s", describe(error))
                self._refused.append(Row(frozen))

    def chore(self) -> Callable[[], Coroutine[Any, Any, None]] | None:
        if self._left:
            return self.catch_up
        has_news = self.spool is not None and (self._sent or self.spool.last > self._flushed)
        is_due = self._hooks and has_news and time.monotonic() >= self._next_flush
        return self._flush if is_due else None

    async def _flush(self) -> None:
        assert self.spool is not None
        last = self.spool.last
        for hook in self._hooks:
            await deferred_from_coro(ensure_awaitable(hook()))
        self.spool.drop_until(last)
        self._flushed, self._next_flush = last, time.monotonic() + _FLUSH_SECONDS
        await self._forget()

    async def note_clean_close(self) -> None:
        if self.spool is not None:
            self._sent.append(self.spool)
            self.spool = None
            for spool in self._sent:  # First, since the store may be what has stopped the run.
                spool.drop_until(spool.last)
            await self._forget()

    async def _forget(self) -> None:
        if refused := self._refused:
            self._refused = []
            kept = await self._run.ask(self._spools.create, _KIND)
            kept.append(refused)
            await self._run.ask(self._spools.save, kept)
            fail_run(
                self._run.crawler,
                f"{len(refused)} items of a killed run raised in the pipelines, and are kept for "
                f"the next run. Mend the pipeline, or {kept.way_to_give_up}",
            )
        while self._sent:
            await self._run.ask(self._spools.remove, self._sent.pop())


def _hooks(pipelines: list[Any]) -> list[Callable[[], Any]]:
    """None, unless every pipeline that could be holding items has one."""
    hooks = [getattr(pipeline, _HOOK) for pipeline in pipelines if hasattr(pipeline, _HOOK)]
    silent = [
        type(pipeline).__name__
        for pipeline in pipelines
        if not hasattr(pipeline, _HOOK)
        and (getattr(pipeline, "__dict__", True) or hasattr(pipeline, "close_spider"))
    ]
    if hooks and silent:
        logger.warning("%s has no effect until these have it too: %s.", _HOOK, ", ".join(silent))
    return [] if silent else hooks
