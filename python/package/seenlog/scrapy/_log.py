"""The add-on's log, and how an exception is put into words."""

import logging
import traceback

logger = logging.getLogger("seenlog.scrapy")

_REASON_CHARACTERS = 500


def describe(error: BaseException | None) -> str:
    """One short line of valid UTF-8, whatever the exception holds."""
    text = traceback.format_exception_only(error)[0].strip().partition("\n")[0]
    return text[:_REASON_CHARACTERS].encode(errors="backslashreplace").decode()
