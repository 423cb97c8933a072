"""Takes the place of Scrapy's feed exporter, and refuses a run whose feeds would lack items."""

from collections.abc import Callable, Coroutine
from typing import Any

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.extensions.feedexport import FeedExporter, FeedSlot
from scrapy.utils.defer import deferred_from_coro

from seenlog import InvalidError, Store
from seenlog.scrapy import _feed_files as files
from seenlog.scrapy._commands import fail_run
from seenlog.scrapy._live_feeds import LiveFeeds
from seenlog.scrapy._live_file import cut_back_others, recorded_names
from seenlog.scrapy._location import way_to_start_afresh
from seenlog.scrapy._log import logger
from seenlog.scrapy._run import Run
from seenlog.scrapy._spool import Spool, Spools
from seenlog.scrapy._spooled_feed import SpooledFeed

_KIND = "feeds"
_REMEMBERED_FEEDS = 16
_HISTORY = "scrapy.items"
# Where the store's items have gone so far, from best to worst: there are none, all are in the
# spool, some are only in feeds, and some went to no feed.
_NONE, _KEPT, _FED, _UNFED = _HISTORIES = (b"none", b"kept", b"fed", b"unfed")


def begin_history(store: Store, has_crawled: bool) -> None:
    if store.value(_HISTORY) is None:
        store.set_value(_HISTORY, _FED if has_crawled else _NONE)


class Feeds:
    def __init__(self, run: Run, spools: Spools) -> None:
        crawler, store = run.crawler, run.store
        self._run = run
        self._spools = spools
        self._only_new = run.settings.getbool("SEENLOG_ONLY_NEW_ITEMS")
        self._way_out = (
            f"To start the crawl afresh, {way_to_start_afresh(store.location)}. To go on with "
            "only the new items, pass -s SEENLOG_ONLY_NEW_ITEMS=1"
        )
        self.live = LiveFeeds(run)
        self.spooled: list[SpooledFeed] = []
        self.spool: Spool | None = None
        self._has_items = False
        self._exporter = crawler.get_extension(FeedExporter)
        if self._exporter is not None:
            crawler.signals.disconnect(self._exporter.item_scraped, signals.item_scraped)
            crawler.signals.disconnect(self._exporter.close_spider, signals.spider_closed)
        elif (crawler.settings["FEEDS"] or crawler.settings["FEED_URI"]) and _is_enabled(crawler):
            raise InvalidError("Scrapy has turned the feeds off. Its log says why, above")

    async def open(self) -> None:
        """To be called once the exporter has made its slots, which open no file until then."""
        slots, live = self._take_slots(), []
        for slot in slots:
            assert self._exporter is not None
            if files.can_be_continued(slot):
                live.append(slot)
            else:
                self.spooled.append(SpooledFeed(self._run, self._exporter, slot, self._only_new))
        history = await self._run.ask(self._open_spool, bool(slots))
        await self._run.ask(self.live.open, live, None if self._only_new else self._way_out)
        lacks_items = history != _NONE and not (self._only_new or self._run.is_shared)
        for slot, file in self.live.files.items():
            if lacks_items and file.is_unwanted and not files.is_timed(slot):
                message = "%s gets only the items that earlier runs did not. %s."
                logger.warning(message, file.path, self._way_out)
        if self._exporter is not None:
            self._exporter.slots = live

    def _take_slots(self) -> list[FeedSlot]:
        """Scrapy would empty a file as it closed, even that of a run which was refused."""
        if self._exporter is None:
            return []
        slots, self._exporter.slots = self._exporter.slots, []
        if len(slots) < len(self._exporter.feeds):
            raise InvalidError("Scrapy could not set up a feed. Its log says why, above")
        return slots

    def _open_spool(self, has_feeds: bool) -> bytes:
        history = self._run.store.value(_HISTORY) or _NONE
        if has_feeds and history == _UNFED:
            if not self._only_new:
                raise InvalidError(
                    "an earlier run had no feed. Its pages are done, so their items would be "
                    f"missing from this one. {self._way_out}"
                )
            self._run.store.set_value(_HISTORY, history := _FED)
        listing = self._spools.listing(_KIND)
        spool = self._find_spool(listing)
        for feed in self.spooled:
            if feed.is_whole and not self._has_all_for(feed, spool, listing, history):
                raise InvalidError(
                    f"the feed {feed.name} is written whole, and would lack the items of earlier "
                    f"runs, which were not kept for it. {self._way_out}"
                )
        if self.spooled:
            spool = spool or self._spools.create(_KIND)
            for feed in self.spooled:
                feed.open(spool)
            if any(feed.is_whole for feed in self.spooled):
                spool.notes["is_whole"] = True
            keys = [feed.key for feed in self.spooled] + spool.feeds
            spool.feeds = list(dict.fromkeys(keys))[: len(self.spooled) + _REMEMBERED_FEEDS]
            spool.save_notes()
            self._spools.save(spool)
        self.spool = spool
        return history

    def _find_spool(self, listing: dict[str, list[str]]) -> Spool | None:
        """Processes that share a store know theirs by its feeds."""
        for name, keys in listing.items():
            feeds = [feed for feed in self.spooled if feed.key in keys]
            if not feeds and (self._run.is_shared or len(listing) > 1):
                continue
            if spool := self._spools.take(name):
                return spool
            for feed in feeds:
                if not feed.is_own and self._spools.is_here(name):
                    raise InvalidError(
                        f"another process is writing the feed {feed.name}: give each a file of "
                        "its own"
                    )
        return None

    def _has_all_for(
        self, feed: SpooledFeed, spool: Spool | None, listing: dict[str, list[str]], history: bytes
    ) -> bool:
        is_whole = spool is not None and spool.notes.get("is_whole", False)
        if history == _NONE or (spool is not None and is_whole and feed.key in spool.feeds):
            return True
        if not self._run.is_shared:
            return is_whole and history == _KEPT and len(listing) == 1
        # A process has only its share of the items, so it is enough that it destroys none.
        is_new = feed.path is not None and not files.has_content(feed.path)
        return is_new or (history == _KEPT and all(feed.key not in k for k in listing.values()))

    def export(self, item: object) -> None:
        for feed in self.spooled:
            feed.try_out(item)
        if self.live.slots and self._exporter is not None:
            self.live.export(item, self._exporter)

    def note_item(self) -> None:
        if not self._has_items:
            self._has_items = True
            is_kept = self.spool is not None and self.spool.notes.get("is_whole")
            history = _KEPT if is_kept else _FED if self.spooled or self.live.slots else _UNFED
            self._run.tell(self._worsen_history, history)

    def _worsen_history(self, history: bytes) -> None:
        if _HISTORIES.index(history) > _HISTORIES.index(self._run.store.value(_HISTORY) or _NONE):
            self._run.store.set_value(_HISTORY, history)

    def chore(self) -> Callable[[], Coroutine[Any, Any, None]] | None:
        return self._write_batches if any(feed.may_have_a_batch for feed in self.spooled) else None

    async def _write_batches(self) -> None:
        assert self.spool is not None
        until = self.spool.recorded
        await self._run.ask(lambda: None)  # The store has their pages now.
        for feed in self.spooled:
            await feed.write(until, is_last=False)
        self._drop_delivered(self.spool)

    async def write_spooled(self, new_until: int) -> None:
        """Only a feed that is written whole can take back the rows past `new_until`."""
        if (spool := self.spool) is None or not self.spooled:
            return
        if any(feed.is_whole for feed in self.spooled):
            spool.drop_outdated()
        errors = []
        for feed in self.spooled:
            try:
                await feed.write(spool.last if feed.is_whole else new_until, is_last=True)
            except OSError as error:
                errors.append(error)
        self._drop_delivered(spool)
        if errors:
            raise errors[0]
        if not spool.notes.get("is_whole"):
            await self._run.ask(self._spools.remove, spool)

    def _drop_delivered(self, spool: Spool) -> None:
        delivered = spool.notes["delivered"] = min(feed.cursor for feed in self.spooled)
        spool.drop_until(0 if spool.notes.get("is_whole") else delivered)

    async def close(self) -> None:
        if self._exporter is None:
            return
        try:
            await deferred_from_coro(self._exporter.close_spider(self._run.spider))
        finally:
            for file in self.live.files.values():
                file.close()
        stats = self._run.stats.get_stats()
        has_failed = any(name.startswith("feedexport/failed_count") for name in stats)
        if has_failed and "seenlog/errors" not in stats:
            fail_run(self._run.crawler, "A feed could not be written")

    async def clear_up(self) -> None:
        """To be called when the crawl is over: a process that was killed may never come back."""
        if names := await self._run.ask(self._abandoned_feeds):
            fail_run(
                self._run.crawler,
                f"A run that was killed has items that are not yet in {names}. Run the spider "
                "again with that feed",
            )

    def _abandoned_feeds(self) -> str:
        ours = {file.value_name for file in self.live.files.values()}
        cut_back_others(self._run, recorded_names(self._run.store) - ours, is_over=True)
        names = []
        for spool in self._spools.take_all(_KIND):
            if spool.has_rows_after(spool.notes.get("delivered", 0)):
                names += [note["name"] for note in spool.notes["feeds"].values()]
            spool.close()
        return ", ".join(names)


def _is_enabled(crawler: Crawler) -> bool:
    """A project may have put an exporter of its own in the place of Scrapy's."""
    extensions: Any = crawler.settings.getwithbase("EXTENSIONS")
    return extensions.get("scrapy.extensions.feedexport.FeedExporter") is not None and (
        extensions.get(FeedExporter, 0) is not None
    )
