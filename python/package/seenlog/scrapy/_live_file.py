"""The file of a feed that is continued after a kill. The library locks, writes and cuts it.

Its length goes into a value of the store with each page, and a start cuts off what lies past that.
The value is named after the path. Processes that share a store may use the same path on different
machines, so theirs has a random name, which is kept in a hidden file beside the feed.
"""

import io
import json
import uuid
import zlib
from contextlib import suppress
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import Any, NamedTuple

from seenlog import OutputError, StorageError, Store
from seenlog._native import Appender
from seenlog.scrapy._feed_files import key_of
from seenlog.scrapy._run import Run
from seenlog.scrapy._spooled_feed import BATCH_VALUE_PREFIX

_VALUE_PREFIX = "scrapy.feeds."


class Mark(NamedTuple):
    given: str
    """The path as the settings spell it, by which a project that was moved finds its feed."""
    is_batch: bool = False
    """Only in a store of 0.1.0, which wrote batches as their items came."""
    length: int = 0
    identity: int = 0
    columns: list[str] | None = None
    """The header that a CSV feed's last rows are under."""
    end: int | None = None
    """The file's size at a clean stop. If it is another by now, someone else has written there."""


class LiveFile(io.RawIOBase):
    """What Scrapy's exporter writes to. Opening, `begin`, `end` and `forget` call the store."""

    def __init__(self, run: Run, path: Path, given: str) -> None:
        self._run, self.path, self._given = run, path, given
        self.is_unwanted = not path.exists()
        """Whether to remove it if it stays empty."""
        self._file = Appender(run.store, path, run.syncs)
        # Only under the lock: its last writer may have gone on until a moment ago.
        self.value_name = value_name(path, given)
        unknown = Mark(given, end=-1)  # No file has that size.
        self.mark = next(iter(_marks(run.store, self.value_name).values()), unknown)
        self.columns: list[str] | None = None

    def open_for(self, _spider: object) -> io.BufferedWriter:
        """Takes the place of the storage's `open`."""
        self.is_unwanted = False
        return io.BufferedWriter(self)

    def writable(self) -> bool:
        return True

    def seekable(self) -> bool:
        """By its position, an exporter knows whether to begin with a byte order mark."""
        return True

    def seek(self, *_: int) -> int:
        return self._file.length()

    def write(self, data: Any) -> int:
        self._file.append(bytes(data))
        return len(data)

    def close(self) -> None:
        if not self.closed and hasattr(self, "_file"):
            is_unwanted = self.is_unwanted and not self.tell()
            self._file.close()
            if is_unwanted:
                self.path.unlink(missing_ok=True)
        super().close()

    def cut_back(self) -> bool:
        """False if it is not as it was recorded, and so is left alone."""
        length, identity, end = self.mark.length, self.mark.identity, self.mark.end
        if self.tell() < length or end not in (None, self.tell()):
            return False
        if identity not in (self._file.fingerprint(length), _identity_in_0_1(self.path, length)):
            return False
        # What lies before `end` was put there by the last run as it closed.
        self._file.cut(length, is_ours=end is not None)
        self.columns = self.mark.columns
        self.is_unwanted |= self.mark.is_batch
        return True

    def end_last_line(self, may_be_torn: bool) -> None:
        """For a file whose length is not known. A torn line is set aside: its page is not done."""
        with self.path.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as contents:
            tail = contents[contents.rfind(b"\n") + 1 :]
        if tail and may_be_torn and not _is_json_object(tail):
            self._file.cut(self.tell() - len(tail), is_ours=False)
        elif tail:
            self.write(b"\n")

    def begin(self) -> None:
        """Records the file before anything is added to it."""
        if self._run.is_shared and self.value_name == _own_name(self._given):
            self.forget()
            _beside(self.path).write_text(uuid.uuid4().hex)
            self.value_name = value_name(self.path, self._given)
        self._run.store.set_value(*self.record())

    @property
    def has_news(self) -> bool:
        return self.tell() > self.mark.length

    def record(self, parked_id: int | None = None) -> tuple[str, bytes]:
        """The value that makes all of it stay. Parking sets no value, so for that it holds both."""
        length = self.tell()
        mark = Mark(self._given, False, length, self._file.fingerprint(length), self.columns)
        self.mark = mark if parked_id is None else self.mark
        parking = parked_id is not None and [parked_id, {str(self.path): mark._asdict()}]
        return self.value_name, _encode(self.path, self.mark, parking)

    def end(self) -> None:
        """Notes a clean stop. A file that is whole then needs no hidden file."""
        if self.has_news or self.value_name == _own_name(self._given):
            mark = self.mark._replace(end=self.tell())
            self._run.store.set_value(self.value_name, _encode(self.path, mark))
        else:
            self.forget()

    def forget(self) -> None:
        self._run.store.remove_value(self.value_name)
        if self.value_name != _own_name(self._given):
            _beside(self.path).unlink(missing_ok=True)


def value_name(path: Path, given: str) -> str:
    with suppress(OSError):
        if name := _beside(path).read_bytes()[:32].decode("ascii", "ignore"):
            return _VALUE_PREFIX + name
    return _own_name(given)


def recorded_names(store: Store) -> set[str]:
    _split_value_of_0_1(store)
    return set(store.values(_VALUE_PREFIX))


def cut_back_others(run: Run, names: set[str], is_over: bool) -> None:
    """For the feeds of earlier runs. Until the crawl `is_over`, a sharer may come back for one."""
    for name in names:
        for path, mark in _marks(run.store, name).items():
            was_alone = name == _own_name(mark.given)
            if (was_alone or is_over) and path.is_file() and value_name(path, mark.given) == name:
                # It may be in use, or be another user's.
                with suppress(OutputError, StorageError), LiveFile(run, path, mark.given) as file:
                    if file.cut_back() or was_alone:
                        file.forget()
            elif was_alone:
                run.store.remove_value(name)


def _marks(store: Store, name: str) -> dict[Path, Mark]:
    record = json.loads(store.value(name) or "{}")
    marks, parking = record.get("files", {}), record.get("parking")
    if parking and parking[0] in (entry.id for entry in store.failed()):
        marks = parking[1]
    return {Path(path): Mark(**mark) for path, mark in marks.items()}


def _encode(path: Path, mark: Mark, parking: object = False) -> bytes:
    return json.dumps({"files": {str(path): mark._asdict()}, "parking": parking}).encode()


def _own_name(given: str) -> str:
    return _VALUE_PREFIX + key_of(given)


def _beside(feed: Path) -> Path:
    return feed.with_name(f".{feed.name}.seenlog")


def _is_json_object(line: bytes) -> bool:
    with suppress(ValueError):
        return isinstance(json.loads(line), dict)
    return False


def _split_value_of_0_1(store: Store) -> None:
    """That version kept all the feeds of a process that was alone in one value."""
    if (record := store.value("scrapy.feeds")) is None:
        return
    batches = json.loads(record).get("batch_ids", {})
    values = {BATCH_VALUE_PREFIX + key: b"%d" % number for key, number in batches.items()}
    for path, mark in _marks(store, "scrapy.feeds").items():
        values[value_name(Path(mark.given), mark.given)] = _encode(path, mark)
    for name, value in values.items():
        if store.value(name) is None:
            store.set_value(name, value)
    store.remove_value("scrapy.feeds")


def _identity_in_0_1(path: Path, length: int) -> int:
    with path.open("rb") as file:
        start = file.seek(max(0, length - 512))
        return zlib.crc32(file.read(length - start)) if length else path.stat().st_ino
