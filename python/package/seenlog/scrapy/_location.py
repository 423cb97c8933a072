"""From Scrapy's settings to the folder or fleet that a spider uses."""

import re
from pathlib import Path

from scrapy.settings import BaseSettings

from seenlog import InvalidError
from seenlog._native import is_fleet as is_fleet
from seenlog.scrapy._log import logger

_NAME = "%(name)s"
_UNSAFE_IN_A_NAME = re.compile(r"^\.|[^\w.-]")


def store_location(settings: BaseSettings, spider_name: str | None) -> str | None:
    if settings.get("SEENLOG_DIR"):
        return expand(str(settings["SEENLOG_DIR"]), spider_name)
    if settings.get("JOBDIR"):
        job = Path(settings["JOBDIR"])
        if is_fleet(job):
            raise InvalidError("JOBDIR names a folder: put a fleet's address in SEENLOG_DIR")
        folder = job / "seenlog"
        if (job / "requests.seen").exists() and not folder.exists():
            logger.warning(
                "%s holds a job of the stock scheduler, which seenlog does not read. "
                "To take it over, use `python -m seenlog.scrapy import`.",
                job,
            )
        job.mkdir(parents=True, exist_ok=True)
        return str(folder)
    return None


def way_to_start_afresh(location: str) -> str:
    if is_fleet(location):
        return "give the fleet a new name after the #"
    return f"delete the folder {location}"


def expand(template: str, spider_name: str | None) -> str:
    """Fills in `%(name)s`, and makes the folders above the store. Any other `%` is plain text."""
    if is_fleet(template):
        # The part before the fleet's name may hold a password, which can be any text.
        server, mark, fleet = template.partition("#")
        return server + mark + _fill_in(fleet, spider_name)
    folder = _fill_in(template, spider_name)
    if folder != template:
        Path(folder).parent.mkdir(parents=True, exist_ok=True)
    return folder


def _fill_in(template: str, spider_name: str | None) -> str:
    if _NAME not in template:
        return template
    if not spider_name:
        raise InvalidError(
            f"the store's location holds {_NAME}, but no spider is named: "
            "write the spider's name in its place"
        )
    # One plain part of a path, which no other name gives. A fleet's address undoes the escapes.
    return template.replace(_NAME, _UNSAFE_IN_A_NAME.sub(_percent_escape, spider_name))


def _percent_escape(match: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in match[0].encode(errors="surrogatepass"))
