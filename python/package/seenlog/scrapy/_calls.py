"""Where calls to the store run: at once for a store of one's own, and else off the reactor."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, cast

from scrapy.utils.asyncio import is_asyncio_available
from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

_T = TypeVar("_T")


class Calls:
    """A folder answers in microseconds, which is sooner than a thread would wake."""

    are_threaded = False
    backlog = 0
    """How many calls have no answer yet."""

    async def ask(self, call: Callable[..., _T], *arguments: object) -> _T:
        return call(*arguments)

    def tell(self, call: Callable[..., object], *arguments: object) -> None:
        call(*arguments)

    async def close(self, last_call: Callable[[], object] = lambda: None) -> None:
        """Waits for every call, and then makes the last, even if an earlier one has failed."""
        last_call()


class ThreadedCalls(Calls):
    """Makes calls in order, on one thread. After an error it makes none: each rests on the last."""

    are_threaded = True

    def __init__(self, on_error: Callable[[Exception], object]) -> None:
        self._on_error = on_error
        self._thread = ThreadPoolExecutor(1, "seenlog")
        self._run_on_reactor = _way_to_the_reactor()
        self._error: Exception | None = None

    async def ask(self, call: Callable[..., _T], *arguments: object) -> _T:
        return await self._submit(lambda: self._unless_broken(call, *arguments))

    def tell(self, call: Callable[..., object], *arguments: object) -> None:
        answer = self._submit(lambda: self._unless_broken(call, *arguments))
        report_errors(answer, self._on_error)

    async def close(self, last_call: Callable[[], object] = lambda: None) -> None:
        answer = self._submit(last_call)
        self._thread.shutdown(wait=False)
        await answer

    def _submit(self, call: Callable[[], _T]) -> Deferred[_T]:
        answer: Deferred[_T] = Deferred()

        def deliver(fire: Callable[[Any], None], outcome: object) -> None:
            self.backlog -= 1
            fire(outcome)

        def run() -> None:
            try:
                self._run_on_reactor(deliver, answer.callback, call())
            except Exception as error:
                self._run_on_reactor(deliver, answer.errback, error)

        self._thread.submit(run)
        self.backlog += 1
        return answer

    def _unless_broken(self, call: Callable[..., _T], *arguments: object) -> _T:
        if self._error is not None:
            raise self._error
        try:
            return call(*arguments)
        except Exception as error:
            self._error = error
            raise


def at_once(coroutine: Coroutine[Any, Any, _T]) -> _T:
    """The result of a coroutine that never waits. It saves a `Deferred` for each request."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        return cast(_T, end.value)
    raise AssertionError("a call to a store of one's own has waited")


def report_errors(
    answer: Deferred[_T], on_error: Callable[[Exception], object]
) -> Deferred[_T | None]:
    """The answer, or None once its error has been reported."""

    def report(failure: Failure) -> None:
        on_error(cast(Exception, failure.value))

    return answer.addErrback(report)


def _way_to_the_reactor() -> Callable[..., object]:
    if is_asyncio_available():
        return asyncio.get_event_loop().call_soon_threadsafe
    reactor: Any
    from twisted.internet import reactor  # Importing it earlier would install one.

    return reactor.callFromThread  # type: ignore[no-any-return]
