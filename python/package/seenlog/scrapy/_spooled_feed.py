"""A feed that cannot be continued after a kill, and so is written from the spool in one go."""

import copy
import hashlib
import io
import operator
import os
import shutil
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

from scrapy.extensions import feedexport
from scrapy.extensions.feedexport import FeedExporter, FeedSlot, FileFeedStorage
from scrapy.utils.defer import deferred_from_coro, ensure_awaitable

from seenlog import InvalidError
from seenlog.scrapy import _feed_files as files
from seenlog.scrapy._log import describe, logger
from seenlog.scrapy._run import Run
from seenlog.scrapy._spool import Spool

BATCH_VALUE_PREFIX = "scrapy.batch."
_apply_uri_params = getattr(feedexport, "apply_uri_params", operator.mod)
_ALWAYS_OVERWRITING = (feedexport.S3FeedStorage, feedexport.GCSFeedStorage)


class SpooledFeed:
    def __init__(self, run: Run, exporter: FeedExporter, slot: FeedSlot, only_new: bool) -> None:
        if type(exporter).item_scraped is not FeedExporter.item_scraped:
            raise InvalidError(
                f"{type(exporter).__name__} handles items in its own way, so the feed "
                f"{files.name_of(slot)} cannot be made safe. Use -o with a .jsonl or .csv file"
            )
        self._exporter = exporter
        self._slot = slot
        self._run = run
        self.name = files.name_of(slot)
        self.path = files.regular_file(slot)
        self.batch_size: int = slot.feed_options["batch_item_count"]
        self._overwrites = slot.feed_options.get("overwrite")
        self._appends = self.path is not None and not self._overwrites and files.can_be_joined(slot)
        self.is_own = files.is_stream(slot) or files.is_timed(slot)
        """Whether each run has a name of its own for it."""
        self.is_whole = not (only_new or self.is_own or self.batch_size or self._appends)
        """Whether it gets all the items of the store, and not only the new ones."""
        self.key = files.key_of(self._uri(0, time="", batch_time=""))
        self._batch_value = BATCH_VALUE_PREFIX + files.key_of(slot.uri_template)
        self._trial = _trial_exporter(slot)
        self._scanned = self._waiting = 0

    def open(self, spool: Spool) -> None:
        """Refuses a feed that would lose or spoil what it holds."""
        self._spool = spool
        first = {"name": self.name, "cursor": spool.notes.get("delivered", 0), "digests": []}
        self._note: dict[str, Any] = spool.notes.setdefault("feeds", {}).setdefault(self.key, first)
        if self.path is not None:
            files.require_writable(self.path)
        has_content = self.path is not None and files.has_content(self.path)
        if has_content and self._appends:
            if "joined" in self._note and self._digest() == self._note["digests"][-1]:
                self._note["cursor"] = self._note["joined"]
        elif has_content and self.is_own and not self.batch_size:
            raise InvalidError(f"another run has just written {self.name}. Run the spider again")
        elif has_content and not (self._overwrites or self.batch_size):
            if not self.is_whole or self._digest() not in self._note["digests"]:
                raise InvalidError(
                    f"the feed {self.name} holds something already, and its format cannot be "
                    "added to. Name another file, or use -O to overwrite it"
                )
        elif self._is_appended_to_from_afar():
            raise InvalidError(
                f"the feed {self.name} is appended to on its server, where a kill could tear it. "
                "Let it be overwritten, or put %(time)s in its name"
            )
        self._scanned = self.cursor

    def _is_appended_to_from_afar(self) -> bool:
        is_one_file = self.path is None and not (self.is_own or self.batch_size)
        can_append = not isinstance(self._slot.storage, _ALWAYS_OVERWRITING)
        return is_one_file and can_append and self._overwrites is False

    @property
    def cursor(self) -> int:
        """The last row that it has been given."""
        return int(self._note["cursor"])

    def try_out(self, item: object) -> None:
        """Raises now what the export would raise once the page is long done."""
        if self._trial is not None and self._slot.filter.accepts(item):
            self._trial.export_item(item)

    @property
    def may_have_a_batch(self) -> bool:
        return 0 < self.batch_size <= self._waiting + self._spool.recorded - self._scanned

    async def write(self, until: int, is_last: bool) -> None:
        """Writes the batches that are full or, at the end of a run, all that is left."""
        while self.batch_size:
            for self._scanned, item in self._spool.items(self._scanned, until):  # noqa: B020
                self._waiting += self._slot.filter.accepts(item)
                if self._waiting == self.batch_size:
                    break
            else:
                self._scanned = max(self._scanned, until)
            if not self._waiting:
                self._note["cursor"] = self._scanned
            if not self._waiting or (self._waiting < self.batch_size and not is_last):
                return
            await self._write(self._scanned)
            self._waiting = 0
        if is_last:
            await self._write(until)

    async def _write(self, until: int) -> None:
        # A write that is cut short is made again under the same name.
        if "begun" not in self._note:
            self._note["begun"] = await self._next_name()
            self._spool.save_notes()
        batch_id, uri = self._note["begun"]
        if self.batch_size:
            number = b"%d" % batch_id
            await self._run.ask(self._run.store.set_value, self._batch_value, number)
        slot = self._new_slot(batch_id, uri)
        errors = self._guard_storage(slot, until)
        for _, item in self._spool.items(0 if self.is_whole else self.cursor, until):
            if slot.filter.accepts(item):
                self._export(slot, item)
        await deferred_from_coro(self._exporter._close_slot(slot, slot.spider))
        if errors:
            raise OSError(f"cannot write the feed {self.name}: {describe(errors[0])}")
        self._note["cursor"] = max(self.cursor, until)
        self._note.pop("joined", None)
        del self._note["begun"]
        self._spool.save_notes()

    def _export(self, slot: FeedSlot, item: object) -> None:
        slot.start_exporting()
        assert slot.exporter is not None
        try:
            slot.exporter.export_item(item)
            slot.itemcount += 1
        except OSError:
            raise
        except Exception:
            logger.exception("The feed %s cannot take the item %.200r", self.name, item)

    async def _next_name(self) -> tuple[int, str]:
        """Scrapy numbers each run's batches from 1, and would overwrite those of the last."""
        if not self.batch_size:
            return 1, self._slot.uri
        batch_id = int(await self._run.ask(self._run.store.value, self._batch_value) or 0)
        uri = None
        while True:
            batch_id += 1
            last, uri = uri, self._uri(batch_id)
            path = self.path and files.regular_file(self._new_slot(batch_id, uri))
            if not path or not files.has_content(path):
                return batch_id, uri
            if uri == last:
                raise InvalidError(f"every batch of the feed {self.name} gets the same name")

    def _uri(self, batch_id: int, **given: object) -> str:
        slot = copy.copy(self._slot)
        slot.batch_id = batch_id - 1
        parameters = self._exporter._get_uri_params(
            slot.spider, slot.feed_options["uri_params"], slot
        )
        return str(_apply_uri_params(slot.uri_template, parameters | given))

    def _new_slot(self, batch_id: int, uri: str) -> FeedSlot:
        slot = self._slot
        options = slot.feed_options | ({} if files.is_stream(slot) else {"overwrite": True})
        return self._exporter._start_new_batch(
            batch_id, uri, options, slot.spider, slot.uri_template
        )

    def _guard_storage(self, slot: FeedSlot, until: int) -> list[Exception]:
        """Has a file replaced in one step. Returns a list for the errors that Scrapy only logs."""
        storage: Any = slot.storage
        errors: list[Exception] = []
        store = storage.store
        if (path := files.regular_file(slot)) and type(slot.storage) is FileFeedStorage:
            path = path.resolve()
            storage.open = lambda _: self._open_beside(path)
            store = partial(self._replace, path, until)
        elif path and self._appends and not self.batch_size:
            storage.write_mode = "ab"

        async def guarded_store(file: IO[bytes]) -> None:
            try:
                await ensure_awaitable(store(file))
            except Exception as error:
                errors.append(error)
                raise

        storage.store = guarded_store
        return errors

    def _open_beside(self, path: Path) -> IO[bytes]:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = files.draft_of(path).open("wb")
        if path.exists():
            shutil.copymode(path, files.draft_of(path))
        if path.exists() and self._appends and not self.batch_size:
            with path.open("rb") as old:
                shutil.copyfileobj(old, file)
        return file

    def _replace(self, path: Path, until: int, file: IO[bytes]) -> None:
        file.close()
        draft = files.draft_of(path)
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        if not self.batch_size:
            # So the next run knows the file for its own, on whichever side of the rename it died.
            self._note["digests"] = [self._digest(path), self._digest(draft)]
            self._note["joined"] = until
            self._spool.save_notes()
        draft.replace(path)
        files.sync_folder(path.parent)

    def _digest(self, path: Path | None = None) -> str:
        digest, path = hashlib.sha256(), path or self.path
        if path is not None and path.exists():
            with path.open("rb") as file:
                while chunk := file.read(1 << 20):
                    digest.update(chunk)
        return digest.hexdigest()


class _Nowhere(io.BytesIO):
    def write(self, data: Any) -> int:
        return len(data)


def _trial_exporter(slot: FeedSlot) -> Any:
    """An exporter that writes nowhere. Not a project's own, which may do more than write."""
    if slot.exporters[slot.format].__module__ != "scrapy.exporters":
        return None
    trial: Any = copy.copy(slot)
    trial.storage = SimpleNamespace(open=lambda _: _Nowhere())
    trial.feed_options = {k: v for k, v in slot.feed_options.items() if k != "postprocessing"}
    trial.start_exporting()
    return trial.exporter
