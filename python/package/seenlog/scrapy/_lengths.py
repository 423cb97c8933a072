"""How much of each feed file belongs to pages that are done. A start cuts off the rest."""

import json
import os
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from seenlog import InvalidError, Store
from seenlog.scrapy import _feed_files as files
from seenlog.scrapy._calls import Calls
from seenlog.scrapy._claims import VALUE_PREFIX, Claim, abandoned_claim, was_claimed
from seenlog.scrapy._spooled_feed import BATCH_VALUE_PREFIX

_VALUE = "scrapy.feeds"
_CHECKED_BYTES = 512


@dataclass(frozen=True)
class Mark:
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


class Lengths:
    """A process that is alone keeps all in one value. One that shares has a value for each file."""

    def __init__(self, store: Store, calls: Calls, sync: bool) -> None:
        self._store = store
        self._calls = calls
        self._sync = sync
        self._is_shared = calls.are_threaded
        self._claims: dict[str, Claim] = {}
        self._marks: dict[str, Mark] = {}
        self._recorded_alone: set[str] = set()
        self.were_recorded = False

    async def recover(self, present: set[str], way_out: str | None) -> dict[Path, Mark]:
        """Cuts the files back, and returns those that are as they were recorded.

        Given a `way_out` to advise, it refuses a file that has lost items since a kill.
        """
        claims = {
            given: Claim.take(Path(given))
            for given in sorted(present)
            if self._is_shared or was_claimed(Path(given))
        }
        marks = await self._calls.ask(partial(self._read, claims))
        found = {}
        for name, mark in marks.items():
            path = Path(mark.given if mark.given in present else name).absolute()
            if _cut(path, mark, self._sync):
                found[path] = replace(mark, end=None)
            elif way_out and mark.given in present and mark.end is None and mark.length:
                raise InvalidError(
                    f"the feed {path} is missing, shorter than was recorded, or another file, and "
                    f"its pages will not be fetched again. Put the right file back. {way_out}"
                )
        self._marks = {str(path): mark for path, mark in found.items() if mark.given in present}
        if self._is_shared:
            for given, claim in claims.items():
                name = str(Path(given).absolute())
                self._claims[name] = claim
                self._marks.setdefault(name, Mark(given))
        elif marks or claims:
            self.save()
            await self._give_up(claims.values())
        return found

    async def begin_claimed(self) -> None:
        """Records the files now, since the first item could not wait for a server's answer."""
        for name in self._claims:
            Path(name).open("ab").close()
            self.begin(Path(name), self._marks[name])
        await self._calls.ask(lambda: None)

    def _read(self, claims: dict[str, Claim]) -> dict[str, Mark]:
        marks, record = self._read_value(_VALUE)
        self.were_recorded = bool(record)
        self._recorded_alone = {mark.given for mark in marks.values()}
        if self._is_shared:
            marks = {name: mark for name, mark in marks.items() if mark.given in claims}
        for key, number in record.get("batch_ids", {}).items():
            if self._store.value(BATCH_VALUE_PREFIX + key) is None:
                self._store.set_value(BATCH_VALUE_PREFIX + key, b"%d" % number)
        # A file's own value is from a run that shared the store, and is the newer of the two.
        for given, claim in claims.items():
            for own in self._read_value(claim.value_name)[0].values():
                path = str(Path(given).absolute())
                marks = {name: mark for name, mark in marks.items() if mark.given != given}
                marks[path] = replace(own, given=given)
        return marks

    def _read_value(self, name: str) -> tuple[dict[str, Mark], dict[str, Any]]:
        record = json.loads(self._store.value(name) or "{}")
        marks = record.get("files", {})
        parking = record.get("parking")
        if parking and parking[0] in (entry.id for entry in self._store.failed()):
            marks = parking[1]
        return {path: Mark(**mark) for path, mark in marks.items()}, record

    async def _give_up(self, claims: Iterable[Claim]) -> None:
        for claim in claims:
            await self._calls.ask(partial(self._store.remove_value, claim.value_name))
            claim.remove()

    def begin(self, path: Path, mark: Mark) -> None:
        """Records a file before anything is added to it."""
        self._marks[str(path)] = self._measure(path, mark, mark.columns)
        if self._sync:
            files.sync_folder(path.parent)
        self.save()

    def advance(
        self, written: dict[Path, list[str] | None], parked_id: int | None = None
    ) -> dict[str, bytes]:
        """The values that say that all now in these files, under these columns, is to stay.

        Parking sets no value, so for that both lengths are kept, and a start picks the true one.
        """
        before = self._marks if parked_id is None else dict(self._marks)
        for path, columns in written.items():
            self._marks[str(path)] = self._measure(path, self._marks[str(path)], columns)
        return self._encode(before, parked_id)

    async def close(self) -> None:
        for name, mark in self._marks.items():
            self._marks[name] = replace(mark, end=_size(Path(name)))
        if self._marks:
            self.save()
        # A whole file needs no value, unless that hides an older length.
        await self._give_up(
            self._claims.pop(name)
            for name, mark in self._marks.items()
            if self._is_shared
            and mark.end == mark.length
            and mark.given not in self._recorded_alone
        )
        await self._calls.ask(lambda: None)
        for claim in self._claims.values():
            claim.close()

    async def cut_abandoned(self) -> None:
        await self._calls.ask(self._cut_abandoned)

    def _cut_abandoned(self) -> None:
        for name, value in self._store.values().items():
            paths = json.loads(value)["files"] if name.startswith(VALUE_PREFIX) else ()
            for path in map(Path, paths):
                with abandoned_claim(path, name) as claim:
                    # Read again under the lock: its process may have gone on until a moment ago.
                    mark = claim and self._read_value(name)[0].get(str(path))
                    if not claim or not mark or not _cut(path, mark, self._sync):
                        continue
                    if mark.given not in self._recorded_alone:
                        self._store.remove_value(name)
                        claim.remove()

    def save(self) -> None:
        for name, value in self._encode(self._marks).items():
            self._calls.tell(partial(self._store.set_value, name, value))

    def _encode(self, marks: dict[str, Mark], parked_id: int | None = None) -> dict[str, bytes]:
        def encode(names: Iterable[str]) -> bytes:
            record: dict[str, object] = {"files": _only(marks, names)}
            if parked_id is not None:
                record["parking"] = [parked_id, _only(self._marks, names)]
            return json.dumps(record).encode()

        if not self._is_shared:
            return {_VALUE: encode(marks)}
        return {claim.value_name: encode([name]) for name, claim in self._claims.items()}

    def _measure(self, path: Path, mark: Mark, columns: list[str] | None) -> Mark:
        """Raises if the file has been deleted, moved or emptied: its items would go nowhere."""
        with path.open("r+b", buffering=0) as file:
            if self._sync:
                os.fsync(file.fileno())
            length = file.seek(0, os.SEEK_END)
            if length < mark.length:
                raise InvalidError(f"the feed {path} was cut short while it was being written")
            return Mark(mark.given, False, length, _identity(file, length), columns)


def _only(marks: dict[str, Mark], names: Iterable[str]) -> dict[str, object]:
    return {name: vars(marks[name]) for name in names if name in marks}


def _size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0


def _identity(file: BinaryIO, length: int) -> int:
    """A checksum of the last bytes, which a copy of the file shares. An empty one has none."""
    if not length:
        return os.fstat(file.fileno()).st_ino
    start = file.seek(max(0, length - _CHECKED_BYTES))
    return zlib.crc32(file.read(length - start))


def _cut(path: Path, mark: Mark, sync: bool) -> bool:
    size = _size(path)
    is_same = path.is_file() and size >= mark.length
    if is_same:
        with path.open("rb") as file:
            is_same = _identity(file, mark.length) == mark.identity
    if not is_same or mark.end not in (None, size):
        return False
    if size > mark.length and mark.end is None:
        files.cut(path, mark.length)
    elif size > mark.length:  # The last run put it there as it closed.
        with path.open("r+b") as file:
            file.truncate(mark.length)
            if sync:
                os.fsync(file.fileno())
    if mark.is_batch and not mark.length:
        path.unlink()
        return False
    return True
