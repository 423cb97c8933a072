"""Between a request and the payload and priority of a queue entry."""

import pickle

from scrapy import Request, Spider
from scrapy.utils.request import request_from_dict

from seenlog import InvalidError
from seenlog.scrapy._log import describe

PICKLE_PROTOCOL = 4
VALUE_LIMIT_BYTES = 1 << 20
_ORDERED_START_REQUESTS = 1_000_000
_MAX_PRIORITY = 2**31 - 1
_MAX_DEPTH = 2**32 - 1
_OF_ONE_VISIT = (
    "retry_times",
    "redirect_times",
    "redirect_ttl",
    "redirect_urls",
    "redirect_reasons",
)


def encode(request: Request, spider: Spider) -> bytes:
    return pickle.dumps(request.to_dict(spider=spider), PICKLE_PROTOCOL)


def for_next_visit(payload: bytes) -> bytes:
    """The request with all its retries and redirects before it, and the visit's number."""
    fields = pickle.loads(payload)
    meta = {name: value for name, value in fields["meta"].items() if name not in _OF_ONE_VISIT}
    meta["seenlog_visit"] = meta.get("seenlog_visit", 0) + 1
    return pickle.dumps(fields | {"meta": meta}, PICKLE_PROTOCOL)


def afresh(request: Request) -> Request:
    """The request with all its retries and redirects before it."""
    meta = {name: value for name, value in request.meta.items() if name not in _OF_ONE_VISIT}
    return request.replace(meta=meta, dont_filter=True)


def depth(request: Request) -> int:
    given = request.meta.get("depth")
    return given if isinstance(given, int) and 0 <= given <= _MAX_DEPTH else 0


def decode(payload: bytes, spider: Spider) -> Request:
    return request_from_dict(pickle.loads(payload), spider=spider)


def unrestorable(what: str, error: Exception, way_to_give_up: str) -> InvalidError:
    """For a pickle that no longer loads. Most often, a class has been renamed."""
    return InvalidError(
        f"cannot restore {what}: {describe(error)}. "
        f"Undo the change to the code, or {way_to_give_up}"
    )


def stored_priority(request: Request, start_position: int) -> int:
    """One number that sorts as Scrapy does: by priority, with start requests last in each.

    Start requests also go first in, first out, against the store's order. So at priority 0, where
    nearly all of them are, a gap is left in which each has a number of its own.
    """
    is_start = bool(request.meta.get("is_start_request"))
    rank = 2 * request.priority + (not is_start)
    if rank == 0:
        return -min(start_position, _ORDERED_START_REQUESTS)
    if rank < 0:
        rank -= _ORDERED_START_REQUESTS
    return max(-_MAX_PRIORITY, min(rank, _MAX_PRIORITY))
