"""`mark`, `explain`, `forget` and `push`, for a store whose keys are a project's fingerprints."""

import gzip
import io
import pickle
import re
import sys
from collections.abc import Iterator
from datetime import datetime, timezone
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from scrapy import Request

from seenlog import Entry, InvalidError, Store
from seenlog.scrapy import _codec

_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]*://[^\s,;\"]+([/?#].*)?")
_BLANKS = " \t\r\n\xa0\u200b\u200e\u200f\ufeff"


def read_list(name: str) -> Iterator[Request]:
    """Takes gzip and UTF-16 too, and skips blank lines and comments."""
    file: Any
    with sys.stdin.buffer if name == "-" else Path(name).open("rb") as file:
        if file.peek(2).startswith(b"\x1f\x8b"):
            file = gzip.GzipFile(fileobj=file)
        encoding = "utf-16" if file.peek(2).startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8"
        for number, line in enumerate(io.TextIOWrapper(file, encoding, "surrogateescape"), 1):
            if not (url := line.strip(_BLANKS)) or url.startswith("#"):
                continue
            try:
                if not _URL.fullmatch(url) or not url.isprintable():
                    raise ValueError(f"{url!r:.100} is not a whole URL")
                yield Request(url)
            except ValueError as error:
                raise InvalidError(
                    f"{name}, line {number}: {error}. Nothing was marked: give one URL on each "
                    "line, in UTF-8"
                ) from None


def explain(store: Store, request: Request, fingerprint: bytes) -> list[tuple[str, str]]:
    rows = [
        ("request", f"{request.method} {request.url}"),
        ("fingerprint", fingerprint.hex()),
        ("verdict", "seen" if fingerprint in store else "new"),
    ]
    status = store.status(fingerprint)
    if status["time"] is None:
        status = store.status(request.url)
    if status["time"] is not None:
        result = status["result"] and status["result"].decode(errors="replace")
        told = {"state": status["state"], "reason": status["reason"], "via": status["via"]}
        rows += [(name, text) for name, text in (told | {"result": result}).items() if text]
    # By URL, since the key of a retry or of a `dont_filter` request is not its fingerprint.
    entries = chain(
        (("pending", entry) for entry in store.pending()),
        (("failed", entry) for entry in store.failed()),
        (("scheduled", entry) for entry in store.revisits()),
    )
    depth = 0
    for state, entry in entries:
        if entry.url == request.url:
            depth = entry.depth
            rows.append(("queue", _describe(store, state, entry)))
    if rule := store.refusing_rule(request.url, depth):
        cause = "the allow rules" if rule[0] == "allow" else f"the rule {rule[0]} {rule[1]}"
        rows.append(("rules", f"refused by {cause}"))
    return rows


def _describe(store: Store, state: str, entry: Entry) -> str:
    text = f"{state}, at depth {entry.depth}"
    if entry.not_before is not None:
        due = datetime.fromtimestamp(entry.not_before, timezone.utc)
        text += f", due at {due:%Y-%m-%dT%H:%M:%SZ}"
    if state == "pending" and store.stats()["hosts"]:
        text += f"; its host is {store.host(entry.group)['state']}"
    return f"{text}: {entry.reason}" if entry.reason else text


def push(
    store: Store, request: Request, fingerprint: bytes, callback: str | None, force: bool
) -> bool:
    return store.push(
        request.url,
        key=fingerprint,
        payload=pickle.dumps(request.to_dict() | {"callback": callback}, _codec.PICKLE_PROTOCOL),
        priority=_codec.stored_priority(request, start_position=0),
        group=urlsplit(request.url).hostname or "",
        force=force,
    )
