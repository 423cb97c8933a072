"""Between a request and the payload and priority of a queue entry."""

import pickle

from scrapy import Request, Spider
from scrapy.utils.request import request_from_dict

_PICKLE_PROTOCOL = 4
_ORDERED_START_REQUESTS = 1_000_000
_MAX_PRIORITY = 2**31 - 1


def encode(request: Request, spider: Spider) -> bytes:
    return pickle.dumps(request.to_dict(spider=spider), _PICKLE_PROTOCOL)


def decode(payload: bytes, spider: Spider) -> Request:
    return request_from_dict(pickle.loads(payload), spider=spider)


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
