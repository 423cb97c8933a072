"""Holds a page's items back until it is done, and then hands them to the feeds and the spools.

Pages finish out of order, so only then is each file the items of whole pages, end to end. How far
it has come is recorded with the page.
"""

import hashlib
import logging
import pickle
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from scrapy import Request

from seenlog import Store
from seenlog.scrapy._calls import Calls
from seenlog.scrapy._codec import PICKLE_PROTOCOL
from seenlog.scrapy._feeds import Feeds
from seenlog.scrapy._keys import Round
from seenlog.scrapy._pipelines import Pipelines
from seenlog.scrapy._spool import Row, Spool, freeze
from seenlog.scrapy._ticket import Ticket, describe

logger = logging.getLogger("seenlog.scrapy")


@dataclass(slots=True)
class _Held:
    inputs: list[Row] = field(default_factory=list)
    """As they went into the pipelines."""
    outputs: list[tuple[object, Row | None]] = field(default_factory=list)
    keys: list[bytes] = field(default_factory=list)
    """Of the items that come again at every start."""


@dataclass
class Items:
    store: Store
    calls: Calls
    round: Round
    feeds: Feeds
    pipelines: Pipelines
    page_of: Callable[[Request], bytes]

    def __post_init__(self) -> None:
        self._held: dict[Ticket | None, _Held] = {}
        self._failed: set[int] = set()

    async def process(
        self, item: Any, ticket: Ticket | None, pipelines: Callable[[], Awaitable[None]]
    ) -> None:
        """Stands before the pipelines. Where no page is known, `write` and `commit` must follow."""
        if ticket is not None and ticket.logs_in_again:
            return
        frozen, keys = None, []
        if (ticket is None or ticket.comes_each_start) and not self.calls.are_threaded:
            frozen = freeze(item)
            keys = [self.round.repeated_items.next_key(hashlib.sha256(frozen).digest())]
            if keys[0] in self.store:
                return
        if self.pipelines.spool is not None:
            frozen = frozen or freeze(item)
        await pipelines()
        if id(item) in self._failed:
            self._failed.remove(id(item))
        elif frozen is not None:
            held = self._of(ticket)
            held.inputs.append(Row(frozen))
            held.keys += keys

    def note_error(self, item: object) -> None:
        self._failed.add(id(item))

    def hold(self, item: object, ticket: Ticket | None) -> None:
        """Takes what has come out of the pipelines."""
        feeds, row, frozen = self.feeds, None, None
        feeds.note_item()
        if feeds.spool is None and not feeds.live.paths:
            return
        with suppress(Exception):  # A copy, since the spider may change it and yield it again.
            pickled = pickle.dumps(item, PICKLE_PROTOCOL)
            item, frozen = pickle.loads(pickled), pickled
        if feeds.spool is not None:
            frozen = frozen or freeze(item, is_suspect=True)
            page = self.page_of(ticket.request) if ticket else hashlib.sha256(frozen).digest()
            visit = ticket.request.meta.get("seenlog_visit", 0) if ticket else 0
            row = Row(frozen, page, self.round.number << 32 | visit)
        self._of(ticket).outputs.append((item, row))

    def has_any(self, ticket: Ticket) -> bool:
        return ticket in self._held

    def hand_over(self, child: Ticket, parent: Ticket) -> None:
        if (held := self._held.pop(child, None)) is not None:
            ours = self._of(parent)
            ours.inputs += held.inputs
            ours.outputs += held.outputs
            ours.keys += held.keys

    def discard(self, ticket: Ticket) -> None:
        self._held.pop(ticket, None)

    def write(self, ticket: Ticket | None) -> list[bytes]:
        """Returns the keys that are to be marked seen after the commit."""
        if (held := self._held.pop(ticket, None)) is None:
            return []
        rows = [row for item, row in held.outputs if self._export(item, ticket) and row]
        if rows and self.feeds.spool is not None:
            self.feeds.spool.append(rows, is_partial=bool(ticket and ticket.failure))
        if held.inputs and self.pipelines.spool is not None:
            self.pipelines.spool.append(held.inputs)
        return held.keys

    def commit(self, parked_id: int | None = None) -> dict[str, bytes]:
        """Flushes, and returns the values that make what was written stay."""
        live = self.feeds.live
        values = live.lengths.advance(written, parked_id) if (written := live.flush()) else {}
        for spool in self._spools_with_news():
            values |= spool.record(parked_id)
        return values

    def commit_alone(self) -> None:
        self._set(self.commit())

    def commit_with_parking(self, entry_id: int, park: Callable[[], None]) -> None:
        values = self.commit(entry_id)
        self._set(values)
        park()
        if values:
            self.feeds.live.lengths.save()
            self.commit_alone()

    async def close(self) -> None:
        """Writes the items of unfinished pages past what is recorded, and then the spooled feeds.

        So a spider that closes itself loses none, and a resume takes them back.
        """
        for ticket in [ticket for ticket in self._held if ticket and ticket.interrupted]:
            self._write_unfinished(ticket)
        new_until = self.feeds.spool.last if self.feeds.spool else 0
        for unfinished in list(self._held):
            self._write_unfinished(unfinished)
        self.feeds.live.flush()
        await self.feeds.live.lengths.close()
        await self.feeds.write_spooled(new_until)

    def _write_unfinished(self, ticket: Ticket | None) -> None:
        self._held[ticket].inputs.clear()
        self.write(ticket)

    def _export(self, item: object, ticket: Ticket | None) -> bool:
        """An error of the disk is raised. Any other is the item's own, and fails its page."""
        try:
            self.feeds.export(item)
        except OSError:
            raise
        except Exception as error:
            logger.exception("Cannot export an item. Mend it, and then run `seenlog retry STORE`.")
            if ticket is not None:
                ticket.fail(f"an item raised {describe(error)}")
            return False
        return True

    def _spools_with_news(self) -> list[Spool]:
        spools = (self.feeds.spool, self.pipelines.spool)
        return [spool for spool in spools if spool is not None and spool.last > spool.recorded]

    def _of(self, ticket: Ticket | None) -> _Held:
        return self._held.get(ticket) or self._held.setdefault(ticket, _Held())

    def _set(self, values: dict[str, bytes]) -> None:
        for name, value in values.items():
            self.calls.tell(partial(self.store.set_value, name, value))
