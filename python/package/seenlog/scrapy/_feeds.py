"""Gets a page's items out of the feed buffers before the page counts as done."""

import json
import logging
import mmap
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from scrapy import Spider, signals
from scrapy.crawler import Crawler
from scrapy.exporters import CsvItemExporter, JsonLinesItemExporter
from scrapy.extensions.feedexport import FeedExporter, FeedSlot, FileFeedStorage, StdoutFeedStorage

logger = logging.getLogger("seenlog.scrapy")


class Feeds:
    def __init__(
        self, crawler: Crawler, sync: bool, item_failed: Callable[[Any, BaseException], None]
    ) -> None:
        self._sync = sync
        self._item_failed = item_failed
        self._unflushed: set[FeedSlot] = set()
        self._exporter = crawler.get_extension(FeedExporter)
        if self._exporter is None:
            return
        crawler.signals.connect(self._spider_opened, signals.spider_opened)
        # Scrapy only logs an item that it could not export. Standing in between, we learn of it.
        crawler.signals.disconnect(self._exporter.item_scraped, signals.item_scraped)
        crawler.signals.connect(self._item_scraped, signals.item_scraped)

    def flush(self) -> None:
        for slot in self._unflushed:
            if slot.file is None or slot.file.closed or "postprocessing" in slot.feed_options:
                continue
            slot.file.flush()
            if self._sync and _regular_file(slot):
                os.fsync(slot.file.fileno())
        self._unflushed.clear()

    def _spider_opened(self) -> None:
        assert self._exporter is not None
        for slot in self._exporter.slots:
            # Named by its format: the address of a remote feed may hold a password.
            name = _regular_file(slot) or slot.format
            if obstacle := _obstacle_to_resuming(slot):
                logger.warning(
                    "The feed %s cannot resume: %s. A restart would lose items of pages that "
                    "are recorded as done. Use `-o items.jsonl`.",
                    name,
                    obstacle,
                )
            elif _is_a(slot, CsvItemExporter):
                logger.warning("The CSV feed %s repeats its header at each resume.", name)
            _trim_torn_line(slot)

    def _item_scraped(self, item: object, response: object, spider: Spider) -> Any:
        assert self._exporter is not None
        try:
            for slot in self._exporter.slots:
                if slot.batch_id > 1 and slot.file is None:
                    _trim_torn_line(slot)
            self._unflushed.update(self._exporter.slots)
            return self._exporter.item_scraped(item, spider)
        except Exception as error:
            self._item_failed(response, error)
            raise


def _is_a(slot: FeedSlot, exporter: type) -> bool:
    actual = slot.exporters[slot.format]
    return isinstance(actual, type) and issubclass(actual, exporter)


def _regular_file(slot: FeedSlot) -> Path | None:
    if not isinstance(slot.storage, FileFeedStorage):
        return None
    path = Path(slot.storage.path)
    return path if path.is_file() or not path.exists() else None


def _obstacle_to_resuming(slot: FeedSlot) -> str | None:
    if not isinstance(slot.storage, FileFeedStorage | StdoutFeedStorage):
        return "it is uploaded only when the crawl ends"
    if slot.feed_options.get("overwrite"):
        return "each run overwrites it"
    if "postprocessing" in slot.feed_options:
        return "it is compressed or post-processed"
    if not _is_a(slot, JsonLinesItemExporter) and not _is_a(slot, CsvItemExporter):
        return f"the {slot.format} format cannot be continued after a kill"
    return None


def _trim_torn_line(slot: FeedSlot) -> None:
    """Drops what a kill left of a line. Its page was not completed, so the item comes again."""
    path = _regular_file(slot)
    if path is None or _obstacle_to_resuming(slot) or not path.exists() or not path.stat().st_size:
        return
    if not "\n".encode(slot.feed_options["encoding"] or "utf-8").endswith(b"\n"):
        return  # UTF-16 and the like: a line does not end where its LF byte is.
    with path.open("r+b") as file:
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
            whole_bytes = contents.rfind(b"\n") + 1
            tail = contents[whole_bytes:]
        if not tail:
            return
        if _is_json_object(tail):
            file.seek(0, os.SEEK_END)
            file.write(b"\n")
        else:
            file.truncate(whole_bytes)
            logger.warning("Trimmed a torn last line of %d bytes from %s.", len(tail), path)


def _is_json_object(line: bytes) -> bool:
    try:
        return isinstance(json.loads(line), dict)
    except ValueError:
        return False
