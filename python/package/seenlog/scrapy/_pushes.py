"""Pushes requests, and says what became of each."""

from enum import Enum, auto
from typing import Any

from twisted.internet.defer import Deferred

from seenlog import Lease, Push, Store, TooLargeError
from seenlog.scrapy._calls import Calls, ThreadedCalls
from seenlog.scrapy._run import Run


class Fate(Enum):
    QUEUED = auto()
    SEEN = auto()
    REFUSED = auto()
    """By a rule of the store."""
    TOO_LARGE = auto()


class Pushes:
    """Those that come while a call is under way go together in the next."""

    def __init__(self, run: Run) -> None:
        self._store = run.store
        self.calls = ThreadedCalls(run.stop) if run.is_shared else Calls()
        self._waiting: list[tuple[Push, bytes, Deferred[Fate]]] = []

    async def push(self, push: Push, key: bytes) -> Fate:
        if not self.calls.are_threaded:
            return _push_all(self._store, [push], [key])[0]
        fate: Deferred[Fate] = Deferred()
        self._waiting.append((push, key, fate))
        if not self.calls.backlog:
            Deferred.fromCoroutine(self._send())
        return await fate

    async def _send(self) -> None:
        while self._waiting:
            pushes, keys, answers = map(list, zip(*self._waiting, strict=True))
            self._waiting = []
            try:
                fates = await self.calls.ask(_push_all, self._store, pushes, keys)
            except Exception as error:
                for answer in answers:
                    answer.errback(error)
            else:
                for answer, fate in zip(answers, fates, strict=True):
                    answer.callback(fate)


def push_in_place_of(
    store: Store, lease: Lease, push: Push, key: bytes, outcome: dict[str, Any]
) -> Fate:
    return _fates(store, store._replace(lease, [push], **outcome), [key])[0]


def _push_all(store: Store, pushes: list[Push], keys: list[bytes]) -> list[Fate]:
    try:
        return _fates(store, store.push_many(pushes), keys)
    except TooLargeError:
        if len(pushes) == 1:
            return [Fate.TOO_LARGE]
    return [_push_all(store, [push], [key])[0] for push, key in zip(pushes, keys, strict=True)]


def _fates(store: Store, are_new: list[bool], keys: list[bytes]) -> list[Fate]:
    """What a rule refuses is not marked seen, which tells the two apart."""
    others = [key for key, is_new in zip(keys, are_new, strict=True) if not is_new]
    are_seen = iter(store.contains_many(others) if others else ())
    return [
        Fate.QUEUED if is_new else Fate.SEEN if next(are_seen) else Fate.REFUSED
        for is_new in are_new
    ]
