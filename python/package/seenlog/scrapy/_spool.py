"""Items that are kept with the store, until the feeds and the pipelines have them for good.

A spool is an SQLite file that one process has at a time. Its rows are numbered, and the number of
the last goes into the store with each page. Opening it drops the rows past that number.
"""

from __future__ import annotations

import copy
import json
import pickle
import sqlite3
import stat
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from itemadapter import ItemAdapter
from scrapy.utils.project import data_path
from scrapy.utils.serialize import ScrapyJSONEncoder

from seenlog import InvalidError
from seenlog.scrapy._codec import PICKLE_PROTOCOL, unrestorable
from seenlog.scrapy._location import is_fleet
from seenlog.scrapy._run import Run

_VALUE_PREFIX = "scrapy.spool."
_ROWS_AT_ONCE = 256
_TABLES = """
CREATE TABLE IF NOT EXISTS items
    (number INTEGER PRIMARY KEY, first INTEGER, is_partial, item BLOB, page BLOB, visit INTEGER);
CREATE TABLE IF NOT EXISTS notes (id INTEGER PRIMARY KEY, json TEXT);
"""
_DROP_OUTDATED = """
DELETE FROM items WHERE number IN (
    SELECT number FROM (
        SELECT number, first, is_partial, visit,
            max(first) OVER same_page AS latest,
            max(CASE WHEN is_partial THEN 0 ELSE visit END) OVER same_page AS latest_visit
        FROM items WHERE number <= ? WINDOW same_page AS (PARTITION BY page)
    ) WHERE visit < latest_visit OR is_partial AND first < latest
)
"""


class Row(NamedTuple):
    item: bytes
    page: bytes = b""
    visit: int = 0
    """Greater for each later crawl or revisit of the page."""


class Spool:
    def __init__(self, path: Path, sync: bool) -> None:
        """Raises `sqlite3.OperationalError` if another process has it."""
        self.path = path
        self.value_name = _VALUE_PREFIX + path.stem
        self.way_to_give_up = _way_to_give_up(self.value_name)
        self.feeds: list[str] = []
        """The keys of the feeds that are written from it."""
        address = f"{path.as_uri()}?mode=rw"
        self._db = sqlite3.connect(address, timeout=0, check_same_thread=False, uri=True)
        self._db.executescript(
            f"PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = {'FULL' if sync else 'NORMAL'};"
            f"PRAGMA journal_mode = WAL; BEGIN EXCLUSIVE; {_TABLES} COMMIT;"
        )
        (notes,) = self._db.execute("SELECT json FROM notes").fetchone() or ["{}"]
        self.notes: dict[str, Any] = json.loads(notes)
        (last,) = self._db.execute("SELECT max(number) FROM items").fetchone()
        self.last: int = max(last or 0, self.notes.get("last", 0))
        self.recorded = 0

    def append(self, rows: Iterable[Row], is_partial: bool = False) -> None:
        """`is_partial` is for a page that failed: its next fetch takes the place of these rows."""
        first = self.last + 1
        numbered = [(number, first, is_partial, *row) for number, row in enumerate(rows, first)]
        with self._db:
            self._db.executemany("INSERT INTO items VALUES (?, ?, ?, ?, ?, ?)", numbered)
        self.last += len(numbered)

    @property
    def has_news(self) -> bool:
        return self.last > self.recorded

    def record(self, parked_id: int | None = None) -> tuple[str, bytes]:
        """The value that makes all rows stay. Parking sets no value, so for that it holds both."""
        if parked_id is None:
            self.recorded = self.last
        numbers = [self.recorded, parked_id, self.last]
        return self.value_name, json.dumps([self.feeds, *numbers]).encode()

    def items(self, after: int, until: int) -> Iterator[tuple[int, Any]]:
        query = "SELECT number, item FROM items WHERE number > ? AND number <= ? ORDER BY 1 LIMIT ?"
        while rows := self._db.execute(query, (after, until, _ROWS_AT_ONCE)).fetchall():
            for after, frozen in rows:
                try:
                    item = pickle.loads(frozen)
                except Exception as error:
                    raise unrestorable("an item", error, self.way_to_give_up) from error
                yield after, item

    def has_rows_after(self, number: int) -> bool:
        return bool(self._db.execute("SELECT 1 FROM items WHERE number > ?", [number]).fetchone())

    def save_notes(self) -> None:
        self._change("SELECT ?", 0)

    def drop_until(self, number: int) -> None:
        self._change("DELETE FROM items WHERE number <= ?", number)

    def drop_unrecorded(self) -> None:
        self._change("DELETE FROM items WHERE number > ?", self.recorded)

    def drop_outdated(self) -> None:
        """Leaves of each page only the items of its latest visit."""
        self.notes["pruned"] = self.recorded  # An older backup of the store would need those rows.
        self._change(_DROP_OUTDATED, self.recorded)

    def close(self) -> None:
        self._db.close()

    def _change(self, statement: str, number: int) -> None:
        notes = json.dumps(self.notes | {"last": self.last})
        with self._db:
            self._db.execute("REPLACE INTO notes VALUES (0, ?)", [notes])
            self._db.execute(statement, [number])


class Spools:
    """Those of one store that are on this machine. Every method calls the store, and may wait."""

    def __init__(self, run: Run) -> None:
        store = self._store = run.store
        self._sync = run.syncs
        self._is_fleet = is_fleet(store.location)
        folder = Path(data_path("seenlog")) if self._is_fleet else Path(store.location, "items")
        self._folder = folder.absolute()
        self._open: list[Spool] = []

    def listing(self, kind: str) -> dict[str, list[str]]:
        """The names of the spools on any machine, each with its feeds."""
        return {
            name.removeprefix(_VALUE_PREFIX): json.loads(value)[0]
            for name, value in self._store.values(_VALUE_PREFIX + kind).items()
        }

    def is_here(self, name: str) -> bool:
        return self._path(name).exists() or not self._is_fleet

    def create(self, kind: str) -> Spool:
        # A group that shares a store's folder shares these too.
        mode = 0o700 if self._is_fleet else stat.S_IMODE(self._folder.parent.stat().st_mode)
        with suppress(FileExistsError):
            self._folder.mkdir(parents=True)
            self._folder.chmod(mode)
        path = self._path(f"{kind}-{uuid.uuid4().hex[:16]}")
        path.touch(exist_ok=False)
        path.chmod(mode & 0o666)
        spool = Spool(path, self._sync)
        self._open.append(spool)
        self.save(spool)
        return spool

    def take(self, name: str) -> Spool | None:
        """None if it is in use, on another machine, or has just been removed."""
        path, value_name = self._path(name), _VALUE_PREFIX + name
        if not self.is_here(name) or any(spool.path == path for spool in self._open):
            return None
        try:
            spool = Spool(path, self._sync) if path.exists() else None
        except sqlite3.DatabaseError as error:
            if "locked" in str(error):
                return None
            spool = None
        if spool is not None:
            self._open.append(spool)
        # Only under the lock: its process may have gone on until a moment ago.
        if (value := self._store.value(value_name)) is None:
            return None
        feeds, recorded, parked_id, parked = json.loads(value)
        if parked_id is not None and parked_id in (entry.id for entry in self._store.failed()):
            recorded = parked
        if spool is None or not spool.notes.get("pruned", 0) <= recorded <= spool.last:
            raise InvalidError(
                f"{path} is missing, unreadable, or of another time than the store, and items were "
                f"kept in it. Put the right one back, or {_way_to_give_up(value_name)}"
            )
        spool.feeds, spool.recorded = feeds, recorded
        spool.drop_unrecorded()
        self.save(spool)
        return spool

    def take_all(self, kind: str) -> list[Spool]:
        return list(filter(None, map(self.take, self.listing(kind))))

    def save(self, spool: Spool) -> None:
        self._store.set_value(*spool.record())

    def remove(self, spool: Spool) -> None:
        self._store.remove_value(spool.value_name)
        self._store.sync()
        spool.close()
        spool.path.unlink()

    def close(self) -> None:
        for spool in self._open:
            spool.close()

    def _path(self, name: str) -> Path:
        return self._folder / f"{Path(name).name}.sqlite"


def _way_to_give_up(value_name: str) -> str:
    return f"give its items up with `seenlog value STORE {value_name} --remove`"


def freeze(item: Any, is_suspect: bool = False) -> bytes:
    """A pickle of the item. What cannot be pickled in it is kept as a feed would show it."""
    with suppress(Exception):  # Pickling runs the project's own code.
        if not is_suspect:
            return pickle.dumps(item, PICKLE_PROTOCOL)
    with suppress(Exception):
        twin = copy.copy(item)
        ItemAdapter(twin).update(_plain(dict(ItemAdapter(item))))
        return pickle.dumps(twin, PICKLE_PROTOCOL)
    return pickle.dumps(_plain(item), PICKLE_PROTOCOL)


def _plain(value: Any) -> Any:
    with suppress(Exception):
        return pickle.loads(pickle.dumps(value, PICKLE_PROTOCOL))
    if ItemAdapter.is_item(value):
        return {name: _plain(field) for name, field in ItemAdapter(value).items()}
    if isinstance(value, list | tuple | set):
        return [_plain(each) for each in value]
    with suppress(TypeError):
        return ScrapyJSONEncoder().default(value)
    return str(value)
