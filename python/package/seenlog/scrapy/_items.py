"""Holds a page's items back until it is done, and then hands them to the feeds and the spools.

Pages finish out of order, so only then is each file the items of whole pages, end to end. How far
it has come is recorded with the page.
"""

import hashlib
import pickle
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from scrapy import Request

from seenlog import OutputError
from seenlog.scrapy._codec import PICKLE_PROTOCOL
from seenlog.scrapy._feeds import Feeds
from seenlog.scrapy._log import describe, logger
from seenlog.scrapy._pipelines import Pipelines
from seenlog.scrapy._run import Run
from seenlog.scrapy._spool import Row, freeze
from seenlog.scrapy._ticket import Ticket


@dataclass(slots=True)
class _Held:
    inputs: list[Row] = field(default_factory=list)
    """As they went into the pipelines."""
    outputs: list[tuple[object, Row | None]] = field(default_factory=list)
    keys: list[bytes] = field(default_factory=list)
    """Of the items that come again at every start."""


@dataclass
class Items:
    run: Run
    feeds: Feeds
    pipelines: Pipelines
    page_of: Callable[[Request], bytes]

    def __post_init__(self) -> None:
        self._held: defaultdict[Ticket | None, _Held] = defaultdict(_Held)
        self._failed: set[int] = set()

    async def process(
        self, item: Any, ticket: Ticket | None, pipelines: Callable[[], Awaitable[None]]
    ) -> None:
        """Stands before the pipelines. Where no page is known, `write` and `commit` must follow."""
        if ticket is not None and ticket.logs_in_again:
            return
        frozen, keys = None, []
        if (ticket is None or ticket.comes_each_start) and not self.run.is_shared:
            frozen = freeze(item)
            keys = [self.run.round.repeated_items.next_key(hashlib.sha256(frozen).digest())]
            if keys[0] in self.run.store:
                return
        if self.pipelines.spool is not None:
            frozen = frozen or freeze(item)
        await pipelines()
        if id(item) in self._failed:
            self._failed.remove(id(item))
        elif frozen is not None:
            held = self._held[ticket]
            held.inputs.append(Row(frozen))
            held.keys += keys

    def note_error(self, item: object) -> None:
        self._failed.add(id(item))

    def hold(self, item: object, ticket: Ticket | None) -> None:
        """Takes what has come out of the pipelines."""
        feeds, row, frozen = self.feeds, None, None
        feeds.note_item()
        if feeds.spool is None and not feeds.live.slots:
            return
        with suppress(Exception):  # A copy, since the spider may change it and yield it again.
            pickled = pickle.dumps(item, PICKLE_PROTOCOL)
            item, frozen = pickle.loads(pickled), pickled
        if feeds.spool is not None:
            frozen = frozen or freeze(item, is_suspect=True)
            page = self.page_of(ticket.request) if ticket else hashlib.sha256(frozen).digest()
            visit = ticket.request.meta.get("seenlog_visit", 0) if ticket else 0
            row = Row(frozen, page, self.run.round.number << 32 | visit)
        self._held[ticket].outputs.append((item, row))

    def has_any(self, ticket: Ticket) -> bool:
        return ticket in self._held

    def hand_over(self, child: Ticket, parent: Ticket) -> None:
        if (held := self._held.pop(child, None)) is not None:
            ours = self._held[parent]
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
        self.feeds.live.flush()
        kept = (*self.feeds.live.files.values(), self.feeds.spool, self.pipelines.spool)
        return dict(each.record(parked_id) for each in kept if each is not None and each.has_news)

    def commit_alone(self, parked_id: int | None = None) -> None:
        for name, value in self.commit(parked_id).items():
            self.run.tell(self.run.store.set_value, name, value)

    async def close(self) -> None:
        """Writes the items of unfinished pages past what is recorded, and then the spooled feeds.

        So a spider that closes itself loses none, and a resume takes them back.
        """
        for held in self._held.values():
            held.inputs.clear()
        for ticket in [ticket for ticket in self._held if ticket and ticket.interrupted]:
            self.write(ticket)
        new_until = self.feeds.spool.last if self.feeds.spool else 0
        for unfinished in list(self._held):
            self.write(unfinished)
        self.feeds.live.flush()
        for file in self.feeds.live.files.values():
            await self.run.ask(file.end)
        await self.feeds.write_spooled(new_until)

    def _export(self, item: object, ticket: Ticket | None) -> bool:
        """An error of the disk is raised. Any other is the item's own, and fails its page."""
        try:
            self.feeds.export(item)
        except (OSError, OutputError):
            raise
        except Exception as error:
            logger.exception("Cannot export an item. Mend it, and then run `seenlog retry STORE`.")
            if ticket is not None:
                ticket.fail(f"an item raised {describe(error)}")
            return False
        return True
