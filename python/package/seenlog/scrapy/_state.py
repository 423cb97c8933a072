"""Keeps `spider.state` in a value of the store, changed together with the pages being done."""

import pickle
import time
import zlib
from pathlib import Path

from scrapy import signals
from scrapy.extensions.spiderstate import SpiderState

from seenlog.scrapy._codec import PICKLE_PROTOCOL, VALUE_LIMIT_BYTES, unrestorable
from seenlog.scrapy._log import describe, logger
from seenlog.scrapy._run import Run

# A larger state is saved by the clock, and not with each page.
_SMALL_BYTES = 16 << 10
_INTERVAL_SECONDS = 0.5
_NAME_CHARACTERS = 56


class State:
    def __init__(self, run: Run) -> None:
        crawler, spider, is_resuming = run.crawler, run.spider, run.round.is_resumed
        self._run = run
        self._name = f"scrapy.state.{spider.name[:_NAME_CHARACTERS]}"
        self._pickled = b""
        self._next_time = 0.0
        self._is_behind = False
        self._is_kept = False
        self._has_warned = False
        self._stored, stored_stamp = self._load()
        # Scrapy writes its own file at a clean stop, later than the last save here.
        self._file_stamp = None
        if (stock := crawler.get_extension(SpiderState)) is not None:
            file = Path(stock.statefn)
            if file.exists() and file.stat().st_size:
                self._file_stamp = file.stat().st_mtime_ns
            self._is_file_newer = self._file_stamp not in (None, stored_stamp)
            crawler.signals.connect(self._after_stock_loading, signals.spider_opened)
        elif not hasattr(spider, "state"):
            self._keep({} if self._stored is None else self._stored)
        elif isinstance(spider.state, dict):
            # The spider made it, and so expects it fresh in a new crawl.
            self._keep(self._stored if is_resuming else None)
            if not is_resuming:
                run.store.remove_value(self._name)

    def changes(self) -> dict[str, bytes]:
        """The values to set with a page that is being completed."""
        self._is_behind = time.monotonic() < self._next_time
        return {} if self._is_behind else self._encode()

    def catch_up(self) -> None:
        if self._is_behind and time.monotonic() >= self._next_time:
            self.save()

    def save(self) -> None:
        self._is_behind = False
        for name, value in self._encode().items():
            self._run.store.set_value(name, value)

    def _load(self) -> tuple[object, int | None]:
        if (value := self._run.store.value(self._name)) is None:
            return None, None
        try:
            state, stamp = pickle.loads(zlib.decompress(value))
        except Exception as error:
            way_out = f"give the state up with `seenlog value STORE {self._name} --remove`"
            raise unrestorable("spider.state", error, way_out) from error
        return state, stamp

    def _after_stock_loading(self) -> None:
        is_loaded = self._is_file_newer and hasattr(self._run.spider, "state")
        self._keep(None if is_loaded else self._stored)

    def _keep(self, state: object) -> None:
        self._is_kept = True
        if state is not None:
            self._run.spider.state = state  # type: ignore[attr-defined]

    def _encode(self) -> dict[str, bytes]:
        state = getattr(self._run.spider, "state", None)
        has_any = state or self._pickled or self._stored is not None
        if not self._is_kept or not isinstance(state, dict) or not has_any:
            return {}
        try:
            pickled = pickle.dumps((state, self._file_stamp), PICKLE_PROTOCOL)
        except Exception as error:  # Pickling runs the project's own code.
            return self._give_up(describe(error))
        if len(pickled) > _SMALL_BYTES:
            self._next_time = time.monotonic() + _INTERVAL_SECONDS
        if pickled == self._pickled:
            return {}
        self._pickled = pickled
        value = zlib.compress(pickled, 1)
        if len(value) > VALUE_LIMIT_BYTES:
            return self._give_up("it takes over 1 MiB, even compressed")
        return {self._name: value}

    def _give_up(self, cause: str) -> dict[str, bytes]:
        self._next_time = time.monotonic() + _INTERVAL_SECONDS
        if not self._has_warned:
            logger.warning(
                "Cannot save spider.state, so a resume gets an older one: %s. Keep only a little "
                "plain data in it.",
                cause,
            )
        self._has_warned = True
        return {}
