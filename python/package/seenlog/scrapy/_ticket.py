"""What is known of one request between leaving the queue and being retired."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from scrapy import Request
from scrapy.http import Response

from seenlog import Lease, Push
from seenlog.scrapy._keys import Source

Shared = dict[int, tuple[str, object]]
"""By their ids, the objects that a request shares, each with its name in `cb_kwargs` or `meta`."""


class Setback(Enum):
    """How a page that failed goes back to the store, if it is not parked at once."""

    ATTEMPT = auto()
    UNREACHABLE = auto()
    SHUT_OUT = auto()


class Trouble(NamedTuple):
    """A failure that Scrapy may retry, as it was before any middleware saw it."""

    reason: str
    is_hosts: bool
    settings: tuple[dict[str, Any], dict[bytes, Any]]
    """The request's `meta` and headers."""


@dataclass(slots=True)
class Arrival:
    """A request on its way in."""

    request: Request
    fingerprint: bytes
    key: bytes
    is_filtered: bool
    parents: list[Ticket]
    """The requests in the engine that may have yielded it."""
    follows: Ticket | None
    """The request whose retry or redirect it is."""
    start_position: int
    via: str | None = None
    """The URL of the page that yielded it, if that is known."""
    is_forced: bool = False
    shared: Shared = field(default_factory=dict)


@dataclass(eq=False, slots=True)
class Ticket:
    request: Request
    lease: Lease | None = None
    """None for a request that is kept only in memory."""
    parents: list[Ticket] = field(default_factory=list)
    """For such a request, those that must be fetched again to bring it back."""
    holds: int = 1
    """One until the engine is done with it, and one for each unfinished child in memory."""
    unanswered: int = 0
    """How many of its links are on their way to the store, or questions to its host."""
    download_failure: str | None = None
    """Cleared if the spider schedules the page again itself."""
    processing_failure: str | None = None
    interrupted: bool = False
    """Its callback, or that of a child in memory, closed the spider."""
    children: Source | None = None
    successor: Request | None = None
    """The retry or redirect that its download gave."""
    is_replaced: bool = False
    """Its successor was queued."""
    comes_each_round: bool = False
    """It is a start request that the next crawl will yield anew, and so needs no revisit."""

    is_retried: bool = False
    """The spider itself has scheduled it again."""
    slot: str = ""
    response: Response | None = None
    trouble: Trouble | None = None
    setback: Setback | None = None

    skipped: str | None = None
    """Why a downloader middleware ignored it."""
    outcome: dict[str, Any] = field(default_factory=dict)
    """The options of `complete` that tell of its response."""
    refused: dict[str, list[Push]] = field(default_factory=dict)
    """By the reason, its links that Scrapy turned away."""
    refused_bytes: int = 0

    session: int = 0
    refused_at: str | None = None
    """The URL of the login to which it was sent, or its own."""
    logs_in_again: bool = False
    """It is a step of a login that is being repeated, and so gives no items and no links."""

    arrival: Arrival | None = None
    """How it came, if it is kept in memory."""
    in_memory: list[Arrival] = field(default_factory=list)
    """The same for it and for its descendants in memory that have ended."""
    comes_each_start: bool = False
    """Neither it nor an ancestor is stored."""
    waiting: list[Arrival] = field(default_factory=list)
    """Its links that may yet turn out to share an object."""
    snapshot: dict[str, bytes | None] = field(default_factory=dict)
    hands_on: bool = False
    """One of its links has an object that it shares."""

    @property
    def failure(self) -> str | None:
        return self.download_failure or self.processing_failure

    @property
    def shared(self) -> Shared:
        return self.arrival.shared if self.arrival else {}

    @property
    def root(self) -> Ticket:
        """Itself if it is stored, and else the ancestor that would bring it back."""
        ticket = self
        while ticket.parents:
            ticket = ticket.parents[0]
        return ticket

    def refuse(self, reason: str, url: str) -> None:
        self.download_failure, self.setback, self.refused_at = reason, Setback.SHUT_OUT, url

    def fail(self, reason: str) -> None:
        self.processing_failure = self.processing_failure or reason

    def hold_back(self, parents: list[Ticket]) -> None:
        self.parents = parents
        self.comes_each_start = all(parent.comes_each_start for parent in parents)
        for parent in parents:
            parent.holds += 1

    def leave_engine(self) -> list[Ticket]:
        """Returns the tickets that nothing holds any longer: this one, or its ancestors too."""
        released = []
        waiting = [self]
        while waiting:
            ticket = waiting.pop()
            ticket.holds -= 1
            if ticket.holds:
                continue
            released.append(ticket)
            for parent in ticket.parents:
                parent.interrupted |= ticket.interrupted
                parent.in_memory += ticket.in_memory
                if ticket.failure and ticket.setback and parent is ticket.parents[0]:
                    parent.download_failure, parent.setback = ticket.failure, ticket.setback
                    parent.session, parent.refused_at = ticket.session, ticket.refused_at
                elif ticket.failure:
                    cause = ticket.failure
                    parent.fail(cause if parent.lease is None else f"{ticket.request}: {cause}")
            waiting.extend(ticket.parents)
        return released


def is_first(request: Request) -> bool:
    """Whether it runs at every start, before any that is stored: a login, most often."""
    return bool(request.meta.get("seenlog_first"))
