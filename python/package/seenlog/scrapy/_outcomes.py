"""What the store is told of a page that is done: its result for the history, and its text."""

import json
from contextlib import suppress
from typing import Any
from urllib.parse import urldefrag, urljoin

from scrapy.http import HtmlResponse, Response, TextResponse

from seenlog import Fingerprint
from seenlog.scrapy._ticket import Ticket

_VISIBLE_TEXT = "//text()[not(ancestor::script or ancestor::style or ancestor::template)]"
_MEDIA = "(//img | //video | //audio | //embed | //source)/@src"
_ROBOTS = "//meta[translate(@name, 'ROBTS', 'robts') = 'robots']/@content"
_CANONICAL = "//link[@rel = 'canonical']/@href"


def outcome_of(ticket: Ticket, with_text: bool) -> dict[str, Any]:
    """As options of `complete`. A result holds 4 KiB, so what a site has chosen is cut short."""
    response, successor = ticket.response, ticket.successor
    result: dict[str, object] = {"status": None}
    fingerprint = None
    if response is not None:
        kind = (response.headers.get("Content-Type") or b"").partition(b";")[0][:100]
        result["status"] = response.status
        result["type"] = kind.decode("latin-1").strip().lower() or None
        result["size"] = len(response.body)
        with suppress(Exception):  # A page that cannot be parsed is merely not judged.
            fingerprint = _fingerprint(response) if with_text else None
    elif successor is not None:
        reasons = successor.meta.get("redirect_reasons", [])
        if len(reasons) > len(ticket.request.meta.get("redirect_reasons", [])):
            result["status"] = reasons[-1] if isinstance(reasons[-1], int) else None
            result["location"] = successor.url[:300]
        # Where it leads takes over its standing.
        fingerprint = Fingerprint(ticket.request.url, "", unwanted=True) if with_text else None
    elif ticket.skipped is not None:
        result["skipped"] = ticket.skipped[:200]
    return {
        "result": json.dumps(result, separators=(",", ":")).encode(),
        "fingerprint": fingerprint,
    }


def _fingerprint(response: Response) -> Fingerprint | None:
    url, is_error = response.url, response.status >= 400
    if response.status == 304:
        return None
    if not isinstance(response, TextResponse):
        return Fingerprint(url, response.body, unwanted=is_error)
    if not isinstance(response, HtmlResponse) or response.selector.type != "html":
        return Fingerprint(url, response.text, unwanted=is_error)

    def find(path: str) -> list[str]:
        found: list[str] = response.selector.root.xpath(path, smart_strings=False)
        return found

    is_unwanted = is_error or any("noindex" in content.lower() for content in find(_ROBOTS))
    with suppress(ValueError):
        is_unwanted |= any(urljoin(url, it) != urldefrag(url).url for it in find(_CANONICAL))
    text = "\n".join(find(_VISIBLE_TEXT))
    return Fingerprint(url, text, media=find(_MEDIA), unwanted=is_unwanted)
