"""Notes the links that Scrapy's own middlewares turn away, for the history to say why."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from scrapy import Request, Spider
from scrapy.downloadermiddlewares.offsite import OffsiteMiddleware
from scrapy.http import Response
from scrapy.spidermiddlewares.depth import DepthMiddleware

from seenlog import Push
from seenlog.scrapy import _codec
from seenlog.scrapy._run import Run
from seenlog.scrapy._ticket import Ticket

# Well within the store's limit: a completion past that would cost its page an attempt.
_MOST_BYTES_OF_A_PAGE = 16 << 20


def watch_refusals(run: Run) -> None:
    """No signal tells of them, so the public method by which each decides is wrapped."""
    if (offsite := run.crawler.get_downloader_middleware(OffsiteMiddleware)) is not None:
        vars(offsite)["should_follow"] = _watch_offsite(run, offsite.should_follow)
    if (depth := run.crawler.get_spider_middleware(DepthMiddleware)) and depth.maxdepth:
        vars(depth)["get_processed_request"] = _watch_depth(run, depth.get_processed_request)


def _watch_offsite(run: Run, decide: Callable[..., bool]) -> Callable[..., bool]:
    def should_follow(request: Request, spider: Spider) -> bool:
        if not (is_on_site := decide(request, spider)):
            _note(run, request, run.engine.parent_of(request), "offsite")
        return is_on_site

    return should_follow


def _watch_depth(run: Run, process: Callable[..., Any]) -> Callable[..., Any]:
    def get_processed_request(request: Request, response: Response | None) -> Any:
        if (processed := process(request, response)) is None:
            _note(run, request, run.engine.source_of(response), "depth")
        return processed

    return get_processed_request


def _note(run: Run, request: Request, parent: Ticket | None, reason: str) -> None:
    if parent is None:
        return
    # A request that cannot be stored is no fault here, since it is not to be fetched.
    with suppress(Exception):
        payload = _codec.encode(request, run.spider)
        push = Push(
            request.url,
            key=run.fingerprint(request),
            payload=payload,
            priority=_codec.stored_priority(request, start_position=0),
            group=run.engine.slot_of(request),
            depth=_codec.depth(request),
        )
        page = parent.root
        page.refused_bytes += len(payload) + len(request.url)
        if page.refused_bytes <= _MOST_BYTES_OF_A_PAGE:
            page.refused.setdefault(reason, []).append(push)
