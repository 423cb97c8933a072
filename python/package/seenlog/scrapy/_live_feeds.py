"""The feeds that can be continued after a kill. Each grows by the items of whole pages."""

from scrapy.exporters import CsvItemExporter
from scrapy.extensions.feedexport import FeedExporter, FeedSlot

from seenlog import InvalidError
from seenlog.scrapy import _feed_files as files
from seenlog.scrapy._live_file import LiveFile, cut_back_others, recorded_names, value_name
from seenlog.scrapy._run import Run


class LiveFeeds:
    def __init__(self, run: Run) -> None:
        self._run = run
        self.slots: list[FeedSlot] = []
        self.files: dict[FeedSlot, LiveFile] = {}
        """A stream has none."""

    def open(self, slots: list[FeedSlot], way_out: str | None) -> None:
        """Given a `way_out` to advise, it refuses a file that has lost items since a kill."""
        paths = {slot: path for slot in slots if (path := files.regular_file(slot))}
        given = {slot: str(vars(slot.storage)["path"]) for slot in paths}
        names = recorded_names(self._run.store)
        ours = {value_name(path, given[slot]) for slot, path in paths.items()}
        cut_back_others(self._run, names - ours, is_over=False)
        for slot, path in paths.items():
            files.require_writable(path)
            file = self.files[slot] = LiveFile(self._run, path, given[slot])
            was_killed = file.mark.end is None
            if file.cut_back():
                continue
            if way_out and was_killed and file.mark.length:
                raise InvalidError(
                    f"the feed {path} is missing, shorter than was recorded, or another file, and "
                    f"its pages will not be fetched again. Put the right file back. {way_out}"
                )
            # In UTF-16 and the like, a line does not end where its LF byte is.
            if file.tell() and "\n".encode(slot.feed_options["encoding"] or "utf-8")[-1:] == b"\n":
                file.end_last_line(was_killed or (self._run.round.is_resumed and not names))
        for slot, file in self.files.items():
            file.begin()
            vars(slot.storage)["open"] = file.open_for
        self.slots = slots

    def export(self, item: object, exporter: FeedExporter) -> None:
        for slot, file in self.files.items():
            if slot.exporter is None and slot.filter.accepts(item):
                slot.start_exporting()
                if isinstance(slot.exporter, CsvItemExporter):
                    files.continue_table(slot.exporter, file.path, item, file.columns)
        exporter.item_scraped(item, self._run.spider)

    def flush(self) -> None:
        for slot in self.slots:
            if slot.file is not None:
                slot.file.flush()
            if slot.exporter is not None and slot in self.files:
                self.files[slot].columns = files.columns_of(slot.exporter)
