"""Requests that run at every start, before any that is stored: a login, most often."""

import time

from scrapy import Request

from seenlog.scrapy._ticket import Ticket

# A `start()` that waits for something before its first request must not stall a resume for good.
_PATIENCE_SECONDS = 5


def is_first(request: Request) -> bool:
    return bool(request.meta.get("seenlog_first"))


class FirstRequests:
    def __init__(self) -> None:
        self.unfinished: set[Ticket] = set()
        self._deadline: float | None = None

    def hold_others_back(self, may_start_yield_more: bool) -> bool:
        self._deadline = self._deadline or time.monotonic() + _PATIENCE_SECONDS
        return bool(self.unfinished) or (may_start_yield_more and time.monotonic() < self._deadline)
