"""`seenlog.aio.Store`: the calls of `seenlog.Store`, awaited."""

from __future__ import annotations

import asyncio
import os
import sys
from collections.abc import AsyncIterator, Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, Concatenate

from seenlog import _native
from seenlog._native import Lease
from seenlog._native import Store as Inner
from seenlog.aio._waiting import P, T, awaited, result, typed_like, wake
from seenlog.errors import ClosedError

if TYPE_CHECKING:
    from seenlog._native import Added


def _listed(
    call: Callable[Concatenate[Inner, P], Iterator[T]],
) -> Callable[Concatenate[Store, P], AsyncIterator[T]]:
    @wraps(call)
    async def listing(self: Store, /, *arguments: P.args, **keywords: P.kwargs) -> AsyncIterator[T]:
        items = await result(call(self._inner, *arguments, **keywords))
        while some := await result(self._inner._read_some(items)):
            for item in some:
                yield item

    return listing


async def import_store(
    path: str | os.PathLike[str], file: str | os.PathLike[str], **options: Any
) -> Added:
    """As `seenlog.import_store`. If this is cancelled, the import still goes on to its end."""
    return await asyncio.to_thread(_native.import_store, path, file, **options)


class Store:
    """A durable seen-set and frontier whose calls are awaited.

    Open it with `async with Store(path)` or `await Store(path)`, and use it on that event loop.
    Each method means what the method of the same name on `seenlog.Store` means. Any call may be
    cancelled: it has then happened wholly, or not at all.
    """

    @typed_like(Inner)
    def __init__(self, path: str | os.PathLike[str], **options: object) -> None:
        self._path, self._options = path, options
        self._opened: Inner | None = None
        self._closing: asyncio.Future[None] | None = None
        self._owner_pid = os.getpid()

    def __await__(self) -> Generator[Any, None, Store]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Store:
        if self._opened is not None:
            return self
        call_soon: Callable[..., object] = asyncio.get_running_loop().call_soon_threadsafe
        wake_soon = partial(call_soon, wake)
        opener = ThreadPoolExecutor(1, "seenlog-open")
        opening = opener.submit(Inner._open_async, self._path, self._options, wake_soon)
        try:
            self._opened, self._owner_pid = await asyncio.wrap_future(opening), os.getpid()
        except asyncio.CancelledError:
            # Left to be freed, the store could be closed on the event loop.
            opener.submit(lambda: opening.result().close())
            raise
        finally:
            opener.shutdown(wait=False)
        return self

    async def __aexit__(self, *exception: object) -> None:
        if self._opened is None or self._owner_pid != os.getpid():
            return
        if not self._closing:
            closer = ThreadPoolExecutor(1, "seenlog-close")
            self._closing = asyncio.wrap_future(closer.submit(self._opened.__exit__, *exception))
            closer.shutdown(wait=False)
        await asyncio.shield(self._closing)

    async def close(self) -> None:
        """Syncs and unlocks the store, once the calls that were begun have ended.

        If this is cancelled, the store still closes.
        """
        await self.__aexit__(*sys.exc_info())

    @property
    def location(self) -> str:
        """The folder, or the fleet's address without its password."""
        return self._inner.location

    @property
    def _inner(self) -> Inner:
        if self._opened is None:
            raise ClosedError("the store is not open yet: use `async with`, or await the store")
        if self._closing:
            raise ClosedError(f"the store {self._opened.location} is closed")
        return self._opened

    async def leases(self, *, follow: bool = False) -> AsyncIterator[Lease]:
        """Waits for each entry in turn, until the crawl is drained. With `follow`, for ever."""
        while (some := await result(self._inner._lease_once(follow))) is not None:
            if some:
                yield some.pop()

    add = awaited(Inner.add)
    add_many = awaited(Inner.add_many)
    contains = awaited(Inner._contains)
    contains_many = awaited(Inner.contains_many)
    forget = awaited(Inner.forget)
    forget_many = awaited(Inner.forget_many)
    stats = awaited(Inner.stats)
    prometheus = awaited(Inner.prometheus)
    push = awaited(Inner.push)
    push_many = awaited(Inner.push_many)
    lease = awaited(Inner.lease)
    lease_many = awaited(Inner.lease_many)
    is_drained = awaited(Inner.is_drained)
    complete = awaited(Inner.complete)
    fail = awaited(Inner.fail)
    park = awaited(Inner.park)
    unreachable = awaited(Inner.unreachable)
    defer = awaited(Inner.defer)
    throttle = awaited(Inner.throttle)
    release = awaited(Inner.release)
    renew = awaited(Inner.renew)
    pending = _listed(Inner.pending)
    failed = _listed(Inner.failed)
    revisits = _listed(Inner.revisits)
    retry_failed = awaited(Inner.retry_failed)
    host = awaited(Inner.host)
    set_host = awaited(Inner.set_host)
    hosts = _listed(Inner.hosts)
    rules = awaited(Inner.rules)
    change_rules = awaited(Inner.change_rules)
    status = awaited(Inner.status)
    history = _listed(Inner.history)
    push_again = awaited(Inner.push_again)
    set_priority = awaited(Inner.set_priority)
    digest = awaited(Inner.digest)
    saved_page = awaited(Inner.saved_page)
    patterns = awaited(Inner.patterns)
    set_pattern = awaited(Inner.set_pattern)
    export = awaited(Inner.export)
    refusing_rule = awaited(Inner.refusing_rule)
    value = awaited(Inner.value)
    values = awaited(Inner.values)
    set_value = awaited(Inner.set_value)
    remove_value = awaited(Inner.remove_value)
    sync = awaited(Inner.sync)
    compact = awaited(Inner.compact)
