"""Keys other than plain fingerprints.

Scrapy neither filters a `dont_filter` request nor marks it seen, yet it must not be queued twice
just because a crash made its source run twice. So its key says where it came from: the n-th such
request of that page, or of that round's start requests. Run again, the source gives the same keys.
"""

import uuid
from collections import Counter

from seenlog import Store

_PREFIX = b"\0seenlog "


class Source:
    """Something that yields requests, and may yield them again after a crash."""

    def __init__(self, name: bytes) -> None:
        self._name = name
        self._yielded: Counter[bytes] = Counter()

    def next_key(self, fingerprint: bytes) -> bytes:
        self._yielded[fingerprint] += 1
        return b"%b%b %d %b" % (_PREFIX, self._name, self._yielded[fingerprint], fingerprint)


def unique_key() -> bytes:
    """For a `dont_filter` request whose source will not be recognised after a crash."""
    return _PREFIX + uuid.uuid4().bytes


class Round:
    """One crawl from its start requests to its finish, however many runs and processes it takes.

    It is recorded as marks in the seen-set. Marks are only added, so processes that share a fleet
    agree on the round without a lock.
    """

    def __init__(self, store: Store, has_queue: bool) -> None:
        self._store = store
        self._number = self._count_finished()
        if has_queue and self._number > 0 and _mark("begun", self._number) not in store:
            self._number -= 1  # `seenlog retry` has reopened the last round.
        store.add(_mark("begun", self._number))
        self.start_requests = Source(b"round %d" % self._number)

    def finish(self) -> None:
        self._store.add(_mark("finished", self._number))

    def _count_finished(self) -> int:
        step = 256
        count = 0
        while True:
            marks = [_mark("finished", count + offset) for offset in range(step)]
            finished = sum(self._store.contains_many(marks))
            count += finished
            if finished < step:
                return count


def _mark(event: str, round_number: int) -> bytes:
    return _PREFIX + f"{event} {round_number}".encode()
