"""Records the end of a request, in one step with its items, the spider's state and its revisit."""

from datetime import timedelta
from typing import Any

from twisted.internet.defer import Deferred

from seenlog import AdaptiveRevisit, Lease, Push
from seenlog.scrapy import _codec
from seenlog.scrapy._calls import report_errors
from seenlog.scrapy._commands import fail_run
from seenlog.scrapy._cookies import Cookies
from seenlog.scrapy._items import Items
from seenlog.scrapy._log import logger
from seenlog.scrapy._outages import max_attempts
from seenlog.scrapy._outcomes import outcome_of
from seenlog.scrapy._pushes import Fate, Pushes, push_in_place_of
from seenlog.scrapy._run import Run
from seenlog.scrapy._state import State
from seenlog.scrapy._ticket import Setback, Ticket


class Recorder:
    def __init__(self, run: Run, items: Items) -> None:
        self._run = run
        self.pushes = Pushes(run)
        self._items = items
        self._max_attempts = max_attempts(run.crawler)
        self._cookies = self._state = None
        # Processes that share a store each have a session and a state of their own.
        if not self._run.is_shared:
            self._cookies = Cookies(run)
            self._state = State(run)

    async def push(self, push: Push, key: bytes, in_place_of: Ticket | None) -> Fate:
        """A redirect is recorded with its parent's end, or a kill in between would leave both."""
        self._save_cookies()
        if in_place_of is None or in_place_of.lease is None:
            return await self.pushes.push(push, key)
        lease, in_place_of.lease = in_place_of.lease, None
        outcome = outcome_of(in_place_of, self._run.learns_patterns)
        return await self._run.ask(push_in_place_of, self._run.store, lease, push, key, outcome)

    def set_back(self, ticket: Ticket) -> bool:
        """Gives a page back to the store, to be fetched again. False if it is to be retired."""
        lease, reason = ticket.lease, ticket.failure
        if lease is None or reason is None or ticket.setback is None or ticket.interrupted:
            return False
        if ticket.setback is Setback.ATTEMPT and self._items.has_any(ticket):
            return False  # The spider has made what it could of the failure.
        self._save_cookies()
        self._items.discard(ticket)
        if ticket.setback is Setback.SHUT_OUT:
            self.release(lease)
        elif ticket.setback is Setback.UNREACHABLE:
            self._run.tell(self._run.store.unreachable, lease, reason)
        elif lease.attempts + 1 < self._max_attempts:
            self._run.tell(self._run.store.fail, lease, reason)
        else:
            report_errors(Deferred.fromCoroutine(self._fail_last(lease, reason)), self._run.stop)
        return True

    async def _fail_last(self, lease: Lease, reason: str) -> None:
        """The store parks it, unless the fault is its host's."""

        def fail() -> bool:
            before = self._run.store.stats()["failed"]
            return (
                self._run.store.fail(lease, reason) and self._run.store.stats()["failed"] > before
            )

        if await self._run.ask(fail):
            self._note_parking(lease, reason)

    def retire(self, ticket: Ticket, keys_if_done: list[bytes]) -> None:
        self._save_cookies()
        if ticket.interrupted:
            if ticket.lease is not None:
                self.release(ticket.lease)
            return
        if ticket.parents:
            # A request in memory comes again with its parent, and so do its items.
            return self._items.hand_over(ticket, ticket.parents[0])
        keys = self._items.write(ticket)
        if (lease := ticket.lease) is None:
            self._items.commit_alone()
            if ticket.failure and ticket.comes_each_start and not ticket.logs_in_again:
                fail_run(self._run.crawler, f"{ticket.request} failed: {ticket.failure}")
        else:
            revisit = _revisit(ticket)
            if (reason := ticket.failure) is None:
                self._complete(ticket, lease, revisit)
            else:
                self._items.commit_alone(parked_id=lease.id)
                self.park(lease, reason)
                self._items.commit_alone()
        self._mark(keys if ticket.failure else keys + keys_if_done)

    def retire_lone_items(self) -> None:
        """For those that came from no page."""
        keys = self._items.write(None)
        self._items.commit_alone()
        self._mark(keys)

    def _complete(self, ticket: Ticket, lease: Lease, revisit: dict[str, Any]) -> None:
        values = self._items.commit() | (self._state.changes() if self._state else {})
        is_no_page = (ticket.successor is not None or ticket.is_retried) and not revisit
        end = self._run.store._replace if is_no_page else self._run.store.complete
        options = {"values": values, "refused": ticket.refused, **ticket.outcome, **revisit}
        self._run.tell(lambda: end(lease, **options))

    def _mark(self, keys: list[bytes]) -> None:
        if keys:
            self._run.tell(self._run.store.add_many, keys)

    def release(self, lease: Lease) -> None:
        self._run.tell(self._run.store.release, lease)

    def catch_up(self) -> None:
        if self._state is not None:
            self._state.catch_up()

    def close(self) -> None:
        self._save_cookies()
        if self._state is not None:
            self._state.save()

    def park(self, lease: Lease, reason: str) -> None:
        self._run.tell(self._run.store.park, lease, reason)
        self._note_parking(lease, reason)

    def _note_parking(self, lease: Lease, reason: str) -> None:
        self._run.stats.inc_value("seenlog/failed")
        logger.warning("Parked %s as failed: %s", lease.url, reason)

    def _save_cookies(self) -> None:
        if self._cookies is not None:
            self._cookies.save()


def _revisit(ticket: Ticket) -> dict[str, Any]:
    """The arguments of `complete` that bring the page back, if it asks for that."""
    assert ticket.lease is not None
    request = ticket.request
    asked = request.meta.get("seenlog_revisit")
    if asked is None or ticket.is_replaced or ticket.comes_each_round:
        return {}
    seconds = asked.total_seconds() if isinstance(asked, timedelta) else asked
    is_time = isinstance(seconds, int | float) and not isinstance(seconds, bool) and seconds > 0
    if not is_time and not isinstance(asked, AdaptiveRevisit):
        ticket.fail(f"meta['seenlog_revisit'] is {asked!r:.100}: set it to a time above zero")
        return {}
    return {"revisit": asked, "payload": _codec.for_next_visit(ticket.lease.payload)}
