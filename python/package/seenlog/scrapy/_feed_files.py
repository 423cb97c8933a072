"""What kind of feed a slot is, and how to go on in a file that has something in it already."""

import csv
import hashlib
import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

from itemadapter import ItemAdapter
from scrapy.exporters import (
    CsvItemExporter,
    JsonLinesItemExporter,
    MarshalItemExporter,
    PickleItemExporter,
)
from scrapy.extensions.feedexport import FeedSlot, FileFeedStorage, StdoutFeedStorage
from scrapy.extensions.postprocessing import Bz2Plugin, GzipPlugin, LZMAPlugin
from scrapy.utils.misc import load_object

from seenlog.scrapy._log import logger

_RECORD_EXPORTERS = (JsonLinesItemExporter, PickleItemExporter, MarshalItemExporter)


def regular_file(slot: FeedSlot) -> Path | None:
    if not isinstance(slot.storage, FileFeedStorage):
        return None
    path = Path(slot.storage.path)
    return path.absolute() if path.is_file() or path.is_dir() or not path.exists() else None


def name_of(slot: FeedSlot) -> str:
    """For a message. The address of a remote feed may hold a password."""
    return re.sub(r"//.*@", "//", slot.uri).partition("?")[0]


def is_stream(slot: FeedSlot) -> bool:
    """Standard output, a pipe or a device."""
    is_local = isinstance(slot.storage, FileFeedStorage | StdoutFeedStorage)
    return is_local and regular_file(slot) is None


def is_timed(slot: FeedSlot) -> bool:
    return "%(time)" in slot.uri_template or "%(batch_time)" in slot.uri_template


def can_be_continued(slot: FeedSlot) -> bool:
    """Whether it is whole after every item, and each run adds to it."""
    options, exporter = slot.feed_options, slot.exporters[slot.format]
    is_plain_file = type(slot.storage).open is FileFeedStorage.open
    return (
        isinstance(exporter, type)
        and issubclass(exporter, JsonLinesItemExporter | CsvItemExporter)
        and (is_stream(slot) or (is_plain_file and not options.get("overwrite")))
        and not options["batch_item_count"]
        and "postprocessing" not in options
    )


def can_be_joined(slot: FeedSlot) -> bool:
    """Whether two such files, end to end, are one."""
    plugins = map(load_object, slot.feed_options.get("postprocessing", ()))
    return slot.exporters[slot.format] in _RECORD_EXPORTERS and all(
        plugin in (GzipPlugin, Bz2Plugin, LZMAPlugin) for plugin in plugins
    )


def has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.draft")


def require_writable(path: Path) -> None:
    """Finds out at the start what would otherwise show only at the end."""
    path.parent.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=path.resolve().parent).close()
    if path.exists():
        path.open("r+b").close()


def sync_folder(folder: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def key_of(uri: str) -> str:
    """Not the address itself, which may hold a password."""
    return hashlib.sha256(os.fsencode(uri)).hexdigest()[:16]


def columns_of(exporter: object) -> list[str] | None:
    """A CSV exporter's header, once it is configured or has been taken from an item."""
    if not isinstance(exporter, CsvItemExporter) or not (fields := exporter.fields_to_export):
        return None
    return list(map(str, fields.values() if isinstance(fields, Mapping) else fields))


def continue_table(
    exporter: CsvItemExporter, path: Path, item: object, recorded: list[str] | None
) -> None:
    """Has the rows go on under the file's header, unless they would not fit it."""
    if not exporter.include_headers_line or not path.stat().st_size:
        return
    header = recorded or _first_row(exporter, path)
    if configured := columns_of(exporter):
        fits = configured == header
    else:
        fits = recorded is not None or set(ItemAdapter(item).field_names()) <= set(header)
    if not fits:
        logger.warning(
            "The CSV feed %s has other columns, so it gets a second header. To avoid that, name a "
            "new file, or set FEED_EXPORT_FIELDS to its columns.",
            path,
        )
        return
    exporter.include_headers_line = False
    if not configured:
        exporter.fields_to_export = header
        # So that Scrapy goes on warning of fields that have no column.
        exporter._autodetected_fields = True


def _first_row(exporter: CsvItemExporter, path: Path) -> list[str]:
    with path.open(encoding=exporter.encoding, errors="replace", newline="") as file:
        try:
            row = next(csv.reader(file, exporter.csv_writer.dialect), [])
        except csv.Error:
            return []
    return [name.removeprefix("\ufeff") for name in row]
