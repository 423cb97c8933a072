"""`seenlog.aio.OutputFile`: the calls of `seenlog.OutputFile`, awaited."""

from __future__ import annotations

import os
from collections.abc import Generator
from typing import Any

from seenlog import _native
from seenlog.aio._store import Store
from seenlog.aio._waiting import awaited, result
from seenlog.errors import ClosedError


class OutputFile:
    """A file that holds each done page's lines exactly once, after any crash.

    Open it with `async with OutputFile(store, path)` or `await OutputFile(store, path)`.
    """

    def __init__(self, store: Store, path: str | os.PathLike[str]) -> None:
        self._store, self._path = store, path
        self._opened: _native.OutputFile | None = None

    def __await__(self) -> Generator[Any, None, OutputFile]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> OutputFile:
        if self._opened is None:
            self._opened = await result(_native.OutputFile._open(self._store._inner, self._path))
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    @property
    def _inner(self) -> _native.OutputFile:
        if self._opened is None:
            raise ClosedError("the output file is not open yet: use `async with`, or await it")
        return self._opened

    complete = awaited(_native.OutputFile.complete)
    close = awaited(_native.OutputFile.close)
