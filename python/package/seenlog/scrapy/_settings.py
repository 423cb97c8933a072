"""From Scrapy's settings to an open store."""

import hashlib
from contextlib import suppress
from datetime import timedelta
from typing import Any, Literal

from scrapy import Request
from scrapy.settings import BaseSettings
from scrapy.utils.request import RequestFingerprinterProtocol

from seenlog import InvalidError, MismatchError, NotFoundError, Store, UnsupportedError
from seenlog.scrapy._location import is_fleet
from seenlog.scrapy._log import logger

_OWNER = "scrapy.spider"


def open_store(
    location: str,
    settings: BaseSettings,
    fingerprinter: RequestFingerprinterProtocol,
    create: bool = True,
    **other_options: Any,
) -> Store:
    options = {
        "key_scheme": settings.get("SEENLOG_KEY_SCHEME") or _key_scheme(fingerprinter),
        "durability": settings.get("SEENLOG_DURABILITY", "process"),
        "shared": settings.getbool("SEENLOG_SHARED"),
        "listen": settings.getbool("SEENLOG_LISTEN", True),
        **other_options,
    }
    if is_fleet(location):
        del options["shared"], options["listen"]
    for name in ("memory", "capacity"):
        if settings.get(f"SEENLOG_{name.upper()}") is not None:
            options[name] = settings.getint(f"SEENLOG_{name.upper()}")
    if expiry := settings.get("SEENLOG_EXPIRE_AFTER"):
        options["expire_after"] = _seconds("SEENLOG_EXPIRE_AFTER", expiry)
    if (outage := settings.get("SEENLOG_MAX_OUTAGE")) is not None:
        options["max_outage"] = _seconds("SEENLOG_MAX_OUTAGE", outage)
    order = _order(settings)
    try:
        try:
            store = Store(location, create=False, **options)
        except NotFoundError:
            if not create:
                raise
            return Store(location, order=order, **options)
    except MismatchError as error:
        if error.requested == options["key_scheme"] and error.stored == "url":
            error.args = (
                "this store's keys are URLs, as `seenlog dedup` and `push` make them, and a "
                "spider's are fingerprints. Give the spider a store of its own, and bring the URLs "
                "in with `python -m seenlog.scrapy mark NEW_STORE LIST`",
            )
        elif error.requested == options["key_scheme"]:
            error.args = (
                f"{error}. The request fingerprinter has changed, so the stored keys would match "
                "nothing. Go back to the old one, or start a new store. If it gives the same "
                f"fingerprints as before, set SEENLOG_KEY_SCHEME = {error.stored!r}",
            )
        elif error.setting.startswith("expire"):
            error.args = (f"{error}. Leave SEENLOG_EXPIRE_AFTER out, or start a new store",)
        raise
    if create and order and store.stats()["order"] != order:
        logger.warning(
            "The store keeps the order it was created with. For %s order, start a new store.", order
        )
    return store


def _seconds(setting: str, value: Any) -> float:
    try:
        return value.total_seconds() if isinstance(value, timedelta) else float(value)
    except (TypeError, ValueError):
        raise InvalidError(f"{setting} is {value!r}: set it to seconds or a timedelta") from None


def claim(store: Store, settings: BaseSettings, spider_name: str) -> None:
    """A store is the first spider's that opens it: another would take that one's requests."""
    name = spider_name.encode(errors="surrogatepass")
    owner = store.value(_OWNER)
    if owner is None:
        with suppress(UnsupportedError):  # A fleet that keeps no values.
            store.set_value(_OWNER, name)
    elif owner != name and not settings.getbool("SEENLOG_SPIDERS_SHARE"):
        raise InvalidError(
            f"the store {store.location} belongs to the spider {owner.decode(errors='replace')!r}, "
            f"and {spider_name!r} would take its requests. Put %(name)s in SEENLOG_DIR to give "
            "each spider a store, or set SEENLOG_SPIDERS_SHARE = True if they mean to share. If "
            f"the spider was renamed, run `seenlog value STORE {_OWNER} --remove`"
        )


def _order(settings: BaseSettings) -> Literal["fifo", "lifo"] | None:
    """First in, first out if the project names such a queue, as for a breadth-first crawl."""
    names = ("SCHEDULER_DISK_QUEUE", "SCHEDULER_MEMORY_QUEUE")
    if settings.getbool("SEENLOG_PATTERNS") and not any(map(settings.getpriority, names)):
        return None  # An order that was asked for would go before the patterns' yield.
    return "fifo" if any("Fifo" in str(settings[name]) for name in names) else "lifo"


def probe_requests() -> list[Request]:
    """Requests, never sent, on which fingerprinters tend to differ. Changing them is a break."""
    url = "http://www.example.com/Probe/?b=2&a=1&utm_source=x&empty=#part"
    headers = {"Accept-Language": "en", "Authorization": "x", "Cookie": "a=1", "Referer": url}
    return [
        Request("https://example.com/"),
        Request(url, headers=headers),
        Request(url, method="POST", body=b"a=1"),
    ]


def _key_scheme(fingerprinter: RequestFingerprinterProtocol) -> str:
    """Names a fingerprinter by its class and by what it does, since either may change alone."""
    behaviour = hashlib.sha256()
    for request in probe_requests():
        try:
            behaviour.update(fingerprinter.fingerprint(request))
        except Exception as error:  # It may insist on the project's own meta keys.
            behaviour.update(type(error).__name__.encode())
    return f"scrapy:{type(fingerprinter).__name__}:{behaviour.hexdigest()[:12]}"
