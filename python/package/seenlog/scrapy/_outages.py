"""Says whose fault a failed download is, and has the store deal with it.

A plain retry goes back to the store as a failed attempt. The store counts it against the page, or
lets it go free if the whole host is failing. Scrapy sees the count as `retry_times`.
"""

import socket
import ssl
import time
from collections import Counter
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from typing import Any
from urllib.parse import urljoin

from OpenSSL import SSL
from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.httpcache import HttpCacheMiddleware
from scrapy.downloadermiddlewares.retry import RetryMiddleware
from scrapy.downloadermiddlewares.robotstxt import RobotsTxtMiddleware
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK
from scrapy.spidermiddlewares.httperror import HttpError, HttpErrorMiddleware
from scrapy.utils.defer import deferred_from_coro
from scrapy.utils.httpobj import urlparse_cached
from scrapy.utils.misc import build_from_crawler, load_object
from twisted.internet import error as twisted
from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from seenlog import Error, InvalidError, Store, UnsupportedError
from seenlog.scrapy._log import describe, logger
from seenlog.scrapy._logins import SHUT_OUT, Logins
from seenlog.scrapy._run import Run
from seenlog.scrapy._ticket import Setback, Ticket, Trouble

_REFUSALS = (401, 403)
_NO_CONNECTION = (
    twisted.ConnectError,
    twisted.ConnectingCancelledError,
    twisted.DNSLookupError,
    ConnectionRefusedError,
    socket.gaierror,
)
_NO_TLS = (SSL.Error, ssl.SSLError)
_LONGEST_CHAIN_OF_CAUSES = 16


def max_attempts(crawler: Crawler) -> int:
    retries = crawler.get_downloader_middleware(RetryMiddleware)
    return 1 + max(0, crawler.settings.getint("RETRY_TIMES") if retries else 0)


class Outages:
    def __init__(self, run: Run, logins: Logins) -> None:
        crawler, settings, engine = run.crawler, run.settings, run.engine
        self._run = run
        self._logins = logins
        self.max_attempts = max_attempts(crawler)
        self._longest_rest = settings.getfloat("SEENLOG_MAX_RETRY_AFTER", 3600)
        self._statuses = {int(code) for code in settings.getlist("RETRY_HTTP_CODES")}
        self._errors = tuple(map(load_object, settings.getlist("RETRY_EXCEPTIONS")))
        self._http_errors = build_from_crawler(HttpErrorMiddleware, crawler)
        self._robots = crawler.get_downloader_middleware(RobotsTxtMiddleware)
        self._parsers: dict[str, Any] = getattr(self._robots, "_parsers", {})
        self._origins: dict[str, set[tuple[str, str]]] = {}
        """For each download slot, the schemes and ports that have answered."""
        self._failures: Counter[str] = Counter()
        """How many downloads of each slot have failed in a row."""
        engine.watch_downloads(self._raised, self._judge)
        self._robots_in_doubt: dict[str, Exception | None] = {}
        """The sites whose robots.txt failed, each with the error if there was no connection."""
        if self._robots is not None:
            self._obey = self._robots.process_request_2
            vars(self._robots)["process_request_2"] = self._obey_unless_unreachable
        cache = crawler.get_downloader_middleware(HttpCacheMiddleware)
        if cache is not None and not cache.ignore_missing:
            self._retrieve = cache.storage.retrieve_response
            cache.storage.retrieve_response = self._retrieve_unless_failure

    def note_response(self, response: Response, request: Request) -> None:
        if (seconds := min(seconds_asked(response), self._longest_rest)) > 0:
            self._run.tell(_rest, self._run.store, self._run.engine.slot_of(request), seconds)
        if (ticket := self._run.engine.ticket_of(request)) is None:
            if (site := _site_of_robots(request)) and response.status in self._statuses:
                self._robots_in_doubt[site] = None
            elif site:
                self._robots_in_doubt.pop(site, None)
            return
        self._origins.setdefault(ticket.slot, set()).add(urlparse_cached(request)[:2])
        if response.status in self._statuses:
            ticket.trouble = Trouble(f"HTTP status {response.status}", False, _settings_of(request))

    def _raised(self, request: Request, exception: Exception) -> None:
        ticket = self._run.engine.ticket_of(request)
        if ticket is None and (site := _site_of_robots(request)):
            self._robots_in_doubt[site] = exception if _is_of(exception, _NO_CONNECTION) else None
        elif ticket is not None and isinstance(exception, self._errors):
            reason = f"the download raised {describe(exception)}"
            is_hosts = self._is_hosts_fault(ticket, exception)
            ticket.trouble = Trouble(reason, is_hosts, _settings_of(request))

    def _is_hosts_fault(self, ticket: Ticket, error: BaseException) -> bool:
        request, origins = ticket.request, self._origins.get(ticket.slot)
        is_direct = self._is_usual_origin(ticket) and not request.meta.get("proxy")
        if not is_direct or not _can_be_put_back(ticket):
            return False
        if request.errback and not origins and not self._answered_earlier(ticket.slot):
            return False  # The spider wants to hear of dead links.
        return _is_of(error, _NO_CONNECTION if origins else _NO_CONNECTION + _NO_TLS)

    def _judge(self, ticket: Ticket, result: Request | Response | Failure) -> None:
        trouble, lease = ticket.trouble, ticket.lease
        is_last = lease is not None and lease.attempts + 1 >= self.max_attempts
        if isinstance(result, Request):
            is_plain = trouble is not None and _is_plain_retry(ticket.request, trouble, result)
            if trouble is not None and (trouble.is_hosts or (lease and is_plain and not is_last)):
                ticket.download_failure = trouble.reason
        elif isinstance(result, Failure):
            if not isinstance(result.value, IgnoreRequest):
                ticket.download_failure = f"the download raised {describe(result.value)}"
        elif result.status in self._statuses:
            ticket.download_failure = f"HTTP status {result.status}"
        elif self._is_unhandled_refusal(result):
            ticket.download_failure = f"HTTP status {result.status}"
            if ticket.root.lease is not None and self._logins.first_steps(result.url):
                ticket.refuse(f"{SHUT_OUT}: {ticket.download_failure}", result.url)
        if trouble is not None and ticket.download_failure and ticket.setback is None:
            self._forget_robots(ticket.request)
            if trouble.is_hosts:
                ticket.setback = Setback.UNREACHABLE
            elif lease is not None and (is_last or isinstance(result, Request)):
                ticket.setback = Setback.ATTEMPT
        if trouble is None:
            self._failures.pop(ticket.slot, None)
        else:
            self._failures[ticket.slot] += 1
            is_given_up = ticket.download_failure and not isinstance(result, Request)
            if is_given_up and not trouble.is_hosts and self._is_host_in_doubt(ticket):
                ticket.unanswered += 1
                deferred_from_coro(self._ask_host(ticket))
        self._logins.note_download(ticket)

    def _answered_earlier(self, slot: str) -> bool:
        """Whether the host has ever given a page. A store that is shared cannot be waited for."""
        if self._run.is_shared:
            return self._run.round.is_resumed
        with suppress(Error):  # A download slot need not be a host's name.
            return self._run.store.host(slot)["done"] > 0
        return False

    def _is_host_in_doubt(self, ticket: Ticket) -> bool:
        """Whether nothing but failures has come from a host that used to answer."""
        return (
            _can_be_put_back(ticket)
            and self._failures[ticket.slot] >= self.max_attempts
            and (ticket.slot in self._origins or self._answered_earlier(ticket.slot))
        )

    async def _ask_host(self, ticket: Ticket) -> None:
        """The store needs five pages to tell an outage. A spider that follows "next" has one."""
        page = ticket.request
        meta = {name: its for name, its in page.meta.items() if name in ("proxy", "download_slot")}
        meta |= {"dont_retry": True, "dont_cache": True, "dont_obey_robotstxt": True}
        try:
            address = urljoin(page.url, "/robots.txt")
            answer = await self._run.engine.download(Request(address, NO_CALLBACK, meta=meta))
            is_down = answer.status in self._statuses
        except Exception as error:
            is_down = isinstance(error, self._errors) and self._is_usual_origin(ticket)
        if is_down:
            ticket.setback = Setback.UNREACHABLE
        ticket.unanswered -= 1

    def _is_usual_origin(self, ticket: Ticket) -> bool:
        """False for a link to a port that is closed, on a host that answers on another."""
        origins = self._origins.get(ticket.slot)
        return not origins or urlparse_cached(ticket.request)[:2] in origins

    def _is_unhandled_refusal(self, response: Response) -> bool:
        """Such a page may be there for a new session, so it must not pass for done."""
        if response.status not in _REFUSALS:
            return False
        try:
            self._http_errors.process_spider_input(response)
        except HttpError:
            return True
        return False

    def _forget_robots(self, request: Request) -> None:
        """Scrapy takes a robots.txt that it could not fetch to allow all, for the whole run."""
        netloc = urlparse_cached(request).netloc
        if netloc in self._robots_in_doubt and not isinstance(self._parsers.get(netloc), Deferred):
            self._parsers.pop(netloc, None)

    def _obey_unless_unreachable(self, parser: Any, request: Request, *others: Any) -> None:
        netloc = urlparse_cached(request).netloc
        # Of the requests that waited for one robots.txt, Scrapy gives only the first its parser.
        if parser is None and not isinstance(known := self._parsers.get(netloc), Deferred):
            parser = known
        if parser is None and (error := self._robots_in_doubt.get(netloc)):
            self._forget_robots(request)
            raise error
        self._obey(parser, request, *others)

    def _retrieve_unless_failure(self, spider: Spider, request: Request) -> Response | None:
        """The HTTP cache would give the same failure, or the same session, for ever."""
        response: Response | None = self._retrieve(spider, request)
        ticket = self._run.engine.ticket_of(request)
        if response is None or (ticket is not None and ticket.logs_in_again):
            return None
        location = (response.headers.get("Location") or b"").decode("latin-1")
        with suppress(ValueError):
            if location and self._logins.leads_to_login(request, urljoin(request.url, location)):
                return None
        return None if response.status in (*self._statuses, *_REFUSALS) else response


def _can_be_put_back(ticket: Ticket) -> bool:
    """A request in memory comes again with the stored page that led to it."""
    return ticket.root.lease is not None and ticket.root.slot == ticket.slot


def _settings_of(request: Request) -> tuple[dict[str, Any], dict[bytes, Any]]:
    return dict(request.meta), dict(request.headers)


def _is_plain_retry(request: Request, trouble: Trouble, retry: Request) -> bool:
    """False if a middleware has changed it, as by giving it another proxy."""
    (meta, headers), (new_meta, new_headers) = trouble.settings, _settings_of(retry)
    return (
        (retry.url, retry.body, retry.callback) == (request.url, request.body, request.callback)
        and new_meta.pop("retry_times", None) == meta.get("retry_times", 0) + 1
        and all(name in meta and meta[name] is value for name, value in new_meta.items())
        and new_meta.keys() >= meta.keys() - {"retry_times", "cached_response", "_dont_cache"}
        and new_headers == headers
    )


def _site_of_robots(request: Request) -> str | None:
    url = urlparse_cached(request)
    return url.netloc if url.path == "/robots.txt" else None


def _is_of(error: BaseException, kinds: tuple[type[Exception], ...]) -> bool:
    """Whether it or one of its causes is."""
    causes = [error]
    for cause in causes:
        # Twisted gives this kind of `ConnectError` for a slow answer too.
        if isinstance(cause, kinds) and not isinstance(cause, twisted.TimeoutError):
            return True
        if len(causes) < _LONGEST_CHAIN_OF_CAUSES:
            reasons = getattr(cause, "reasons", None) or ()
            values = [reason.value for reason in reasons if isinstance(reason, Failure)]
            causes += filter(None, [*values, cause.__cause__])
    return False


def seconds_asked(response: Response) -> float:
    if response.status not in (429, 503):
        return 0
    text = (response.headers.get("Retry-After") or b"").decode("latin-1").strip()
    if text.isascii() and text.isdigit():
        return float(text)
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(text):
            return mktime_tz(date) - time.time()
    return 0


def _rest(store: Store, group: str, seconds: float) -> None:
    """A pause, and not `throttle`: that would go round Scrapy's limit on retries, and never end."""
    # A download slot need not be a host's name, nor every back end keep hosts.
    with suppress(InvalidError, UnsupportedError):
        host = store.host(group)
        is_paused_longer = host["state"] == "paused" and (
            host["until"] is None or host["until"] >= time.time() + seconds
        )
        if host["host"] != "*" and not is_paused_longer:
            store.set_host(group, pause_for=seconds)
            logger.info("Leaving %r alone for %.0f s, as its Retry-After asks.", group, seconds)
