"""The Scrapy command that is running: whether it is a crawl, and its exit code.

Scrapy keeps the command in no setting, and removes its name from `sys.argv`. But a command stays on
the stack until its spider has closed: in `shell`, on another thread's.
"""

import sys
import traceback
from collections.abc import Iterator
from types import FrameType

from scrapy.commands import ScrapyCommand
from scrapy.crawler import Crawler

from seenlog.scrapy._log import logger

_CRAWLING_COMMANDS = ("crawl", "runspider")


def is_trial() -> bool:
    """Whether it only tries a spider out, as `fetch` does, and must leave the store alone."""
    for frame in _frames():
        package, _, command = str(frame.f_globals.get("__name__")).rpartition(".")
        if package == "scrapy.commands" and command not in _CRAWLING_COMMANDS:
            logger.info("`scrapy %s` is not a crawl, so the store is not opened.", command)
            return True
    return False


def fail_run(crawler: Crawler, message: str, error: Exception | None = None) -> None:
    """Logs why the crawl is not whole, and has the command exit 1. Scrapy's own would exit 0."""
    assert crawler.stats is not None
    logger.error("%s.", message, exc_info=error)
    crawler.stats.inc_value("seenlog/errors")
    for frame in _frames():
        if frame.f_globals.get("__name__") == "scrapy.cmdline":
            for value in frame.f_locals.values():
                if isinstance(value, ScrapyCommand):
                    value.exitcode = 1


def _frames() -> Iterator[FrameType]:
    for innermost in sys._current_frames().values():
        yield from (frame for frame, _line in traceback.walk_stack(innermost))
