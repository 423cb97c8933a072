"""Keys other than plain fingerprints.

Scrapy neither filters a `dont_filter` request nor marks it seen, yet it must not be queued twice
just because a crash made its source run twice. So its key says where it came from: the n-th such
request of that page, or of that round's start requests. Run again, the source gives the same keys.
"""

import hashlib
import uuid
from collections import Counter

from seenlog import Store

_PREFIX = b"\0seenlog "
_ROUND = "scrapy.round"


class Source:
    """Something that yields requests, and may yield them again after a crash."""

    def __init__(self, name: bytes) -> None:
        self._name = name
        self._yielded: Counter[bytes] = Counter()

    def next_key(self, fingerprint: bytes) -> bytes:
        self._yielded[fingerprint] += 1
        return b"%b%b %d %b" % (_PREFIX, self._name, self._yielded[fingerprint], fingerprint)


def next_key(source: Source | None, fingerprint: bytes) -> bytes:
    """With no source that will be recognised after a crash, the key is unique."""
    return _PREFIX + uuid.uuid4().bytes if source is None else source.next_key(fingerprint)


class Round:
    """One crawl from its start requests to its finish, however many runs and processes it takes.

    It is recorded as marks in the seen-set. Marks are only added, so processes that share a fleet
    agree on the round without a lock. Where keys expire, marks would too, so a value stands in.
    """

    def __init__(self, store: Store, has_queue: bool, keys_expire: bool) -> None:
        self._store = store
        self._keys_expire = keys_expire
        if keys_expire:
            number, _, event = (store.value(_ROUND) or b"0").decode().partition(" ")
            self.number, has_begun = int(number), bool(event)
        else:
            self.number = self._count_finished()
            has_begun = _mark("begun", self.number) in store
        if has_queue and self.number > 0 and not has_begun:
            self.number -= 1  # `seenlog retry` has reopened the last round.
        self.is_resumed = has_begun or has_queue
        if keys_expire:
            store.set_value(_ROUND, b"%d begun" % self.number)
        else:
            store.add(_mark("begun", self.number))
        self.start_requests = Source(b"round %d" % self.number)
        self.links_of_first_requests = Source(b"first of round %d" % self.number)
        self.revisited_start_requests = Source(b"every round")
        self.repeated_items = Source(b"items of round %d" % self.number)

    @staticmethod
    def has_ever_begun(store: Store) -> bool:
        return _mark("begun", 0) in store or store.value(_ROUND) is not None

    def links_of(self, key: bytes) -> Source:
        """For a request that is kept in memory, and would have had this key."""
        return Source(b"round %d after %b" % (self.number, hashlib.sha256(key).digest()))

    def finish(self) -> None:
        if self._keys_expire:
            self._store.set_value(_ROUND, b"%d" % (self.number + 1))
        else:
            self._store.add(_mark("finished", self.number))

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
