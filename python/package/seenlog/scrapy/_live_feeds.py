"""The feeds that can be continued after a kill. Each grows by the items of whole pages."""

from pathlib import Path
from typing import Any

from scrapy.exporters import CsvItemExporter
from scrapy.extensions.feedexport import FeedExporter, FeedSlot

from seenlog import Store
from seenlog.scrapy import _feed_files as files
from seenlog.scrapy._calls import Calls
from seenlog.scrapy._lengths import Lengths, Mark


class LiveFeeds:
    def __init__(self, slots: list[FeedSlot], store: Store, calls: Calls, sync: bool) -> None:
        self.paths = {slot: files.regular_file(slot) for slot in slots}
        self.lengths = Lengths(store, calls, sync)
        self._is_shared = calls.are_threaded
        self._recovered: dict[Path, Mark] = {}
        self._unflushed: set[FeedSlot] = set()

    async def open(self, is_resuming: bool, way_out: str | None) -> None:
        kept = {slot: path for slot, path in self.paths.items() if path is not None}
        for path in kept.values():
            files.require_writable(path)
        self._recovered = await self.lengths.recover(set(map(_given_path, kept)), way_out)
        # A kill may have torn a line that no recorded length takes back.
        may_be_torn = self._is_shared or (is_resuming and not self.lengths.were_recorded)
        for slot, path in kept.items():
            if path not in self._recovered:
                files.end_last_line(slot, path, may_be_torn)
        if self._is_shared:
            await self.lengths.begin_claimed()

    def export(self, item: object, exporter: FeedExporter) -> None:
        for slot in self.paths:
            if slot.exporter is None and slot.filter.accepts(item):
                self._begin(slot, item)
            if slot.exporter is not None:
                self._unflushed.add(slot)
        exporter.item_scraped(item, slot.spider)

    def flush(self) -> dict[Path, list[str] | None]:
        """Returns the files that were written to, each with its columns."""
        written = {}
        while self._unflushed:
            slot = self._unflushed.pop()
            assert slot.file is not None
            slot.file.flush()
            if (path := self.paths[slot]) is not None:
                written[path] = files.columns_of(slot.exporter)
        return written

    def _begin(self, slot: FeedSlot, item: object) -> None:
        slot.start_exporting()
        if (path := self.paths[slot]) is not None:
            columns = mark.columns if (mark := self._recovered.get(path)) else None
            if isinstance(slot.exporter, CsvItemExporter):
                files.continue_table(slot.exporter, path, item, columns)
            if not self._is_shared:
                self.lengths.begin(path, Mark(_given_path(slot), columns=columns))


def _given_path(slot: FeedSlot) -> str:
    storage: Any = slot.storage
    return str(storage.path)
