"""Awaits the calls that the extension makes on an async store's threads."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar, cast

if TYPE_CHECKING:
    from seenlog._native import Pending

P = ParamSpec("P")
T = TypeVar("T")


async def result(call: T) -> T:
    """The stubs give a call the type of its result, but an async store returns a `Pending`."""
    pending = cast("Pending[T] | None", call)
    if pending is None:
        return call
    loop = asyncio.get_running_loop()
    try:
        while not (done := pending.poll(woken := loop.create_future())):
            await woken
        return done[0]
    finally:
        # An exception's traceback holds this frame, and would keep the call's leases out.
        pending.cancel()


async def at_once(value: T) -> T:
    return value


def wake(futures: list[asyncio.Future[None]]) -> None:
    for future in futures:
        if not future.done():
            future.set_result(None)


def awaited(
    method: Callable[Concatenate[Any, P], T],
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    """Makes the extension's method into one of a class that has its object as `_inner`."""

    @wraps(method)
    async def call(self: Any, /, *arguments: P.args, **keywords: P.kwargs) -> T:
        return await result(method(self._inner, *arguments, **keywords))

    return call


def typed_like(
    _original: Callable[P, object],
) -> Callable[[Callable[..., T]], Callable[Concatenate[Any, P], T]]:
    """Tells type checkers that a method takes the arguments of another function."""
    return lambda method: method
