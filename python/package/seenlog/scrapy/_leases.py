"""Where the next stored request comes from."""

from collections import deque

from twisted.internet.defer import Deferred

from seenlog import Lease, Store
from seenlog.scrapy._calls import ThreadedCalls, report_errors
from seenlog.scrapy._run import Run

# A wait ends as soon as a host is ready. This bounds only how long closing takes.
_WAIT_SECONDS = 0.2


class Leases:
    def __init__(self, store: Store) -> None:
        self._store = store

    def take(self) -> Lease | None:
        return self._store.lease()

    def are_drained(self) -> bool:
        return self._store.is_drained()

    def note_push(self) -> None:
        pass

    async def close(self) -> None:
        pass


class PrefetchedLeases(Leases):
    """A thread waits for as many as the downloader has room for, and then wakes the engine."""

    def __init__(self, run: Run) -> None:
        super().__init__(run.store)
        self._run = run
        self._calls = ThreadedCalls(run.stop)
        self._ready: deque[Lease] = deque()
        self._are_drained = False
        self._pushes = 0
        self._is_closed = False

    def take(self) -> Lease | None:
        if self._ready:
            return self._ready.popleft()
        if not self._calls.backlog and not self._is_closed:
            report_errors(Deferred.fromCoroutine(self._fetch()), self._run.stop)
        return None

    def are_drained(self) -> bool:
        return self._are_drained

    def note_push(self) -> None:
        self._are_drained = False
        self._pushes += 1

    async def close(self) -> None:
        self._is_closed = True
        await self._calls.ask(lambda: None)
        while self._ready:
            self._calls.tell(self._store.release, self._ready.pop())
        await self._calls.close()

    async def _fetch(self) -> None:
        pushes = self._pushes
        leases, are_drained = await self._calls.ask(self._wait, self._run.engine.free_places())
        self._ready.extend(leases)
        were_drained = self._are_drained
        # A push that was answered meanwhile may have come after the store's answer.
        self._are_drained = are_drained and pushes == self._pushes
        if not self._is_closed and not (were_drained and self._are_drained):
            self._run.engine.wake()

    def _wait(self, count: int) -> tuple[list[Lease], bool]:
        leases = self._store.lease_many(count, wait=_WAIT_SECONDS)
        return leases, not leases and self._store.is_drained()
