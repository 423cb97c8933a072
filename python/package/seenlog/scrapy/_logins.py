"""Learns how a spider logs in, and does so again when a site shows that the session has ended."""

import pickle
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urlsplit

from scrapy import Request
from scrapy.downloadermiddlewares.cookies import CookiesMiddleware
from scrapy.http import Response, TextResponse

from seenlog.scrapy import _codec
from seenlog.scrapy._log import logger
from seenlog.scrapy._run import Run
from seenlog.scrapy._ticket import Ticket, is_first

SHUT_OUT = "the site asked for a login"
_VALUE = "scrapy.logins"
# A spider that starts with more forms than this is searching with them.
_MOST_FORMS = 4
_MOST_LOGINS = 64
_MOST_URLS = 64
_MOST_LOGINS_IN_VAIN = 3
_LOGINS_FOR_ONE_PAGE = 2
_LOGIN_PATH = re.compile(r"\b(log|sign)[-_]?[io]n(\.\w+|/)?$", re.IGNORECASE)
_LOGOUT = re.compile(r"(log|sign)[-_]?(out|off)", re.IGNORECASE)
_PASSWORD_FIELD = re.compile(rb'(pass(word|wd)?|pwd)(%5D|\])?(=[^&]|"\s*:\s*"[^"]|"\r\n)', re.I)


@dataclass
class _Login:
    first_step: Request
    urls: set[str] = field(default_factory=set)
    """Of its pages and its forms."""
    is_sure: bool = False
    """Until it sends a password or is given a cookie, it may be some other form."""


class Logins:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._known: dict[str, _Login] = {}
        self._marked: list[Request] = []
        self._forms = 0
        self._sent: set[str] = set()
        self.session = 0
        """How often this run has logged in again."""
        self._is_proven = True
        self._is_trial_due = False
        self._trial: Ticket | None = None
        self._in_vain: set[int] = set()
        self._causes: Counter[int] = Counter()

    async def load(self) -> None:
        value = await self._run.ask(self._run.store.value, _VALUE)
        for payload, urls, is_sure in pickle.loads(value) if value else ():
            with suppress(Exception):  # If its callback was renamed, it is learnt anew.
                step = _codec.decode(payload, self._run.spider)
                login = self._known.setdefault(step.url, _Login(step))
                login.urls |= urls
                login.is_sure |= is_sure

    def note_start(self, request: Request) -> None:
        if is_first(request):
            self._marked.append(request.copy())
        elif _LOGIN_PATH.search(request.url.partition("?")[0]) and len(self._known) < _MOST_LOGINS:
            login = self._known.setdefault(request.url, _Login(request))
            login.first_step, login.is_sure = request.copy(), True
            login.urls.add(request.url)

    def note_form(self, form: Request, parent: Ticket | None) -> bool:
        """Whether this POST is a login, which this run has not sent before."""
        page = parent.request if parent is not None else form
        has_password = _has_password(form, parent.response if parent else None)
        is_later_step = parent is not None and self.is_answer_to_form(page)
        if not has_password:
            if is_later_step or not page.meta.get("is_start_request"):
                return False
            self._forms += 1
        if self._forms == _MOST_FORMS + 1:
            self._known = {url: login for url, login in self._known.items() if login.is_sure}
        if (self._forms > _MOST_FORMS and not has_password) or len(self._known) >= _MOST_LOGINS:
            return False
        earlier = self._find(_origin(page), only_sure=False) if is_later_step else None
        if form.url in self._sent:
            return False
        login = earlier or self._known.setdefault(page.url, _Login(page))
        self._sent.add(form.url)
        if earlier is None:
            login.first_step = page.copy()
        if len(login.urls) < _MOST_URLS:
            login.urls |= {page.url, form.url, *page.meta.get("redirect_urls", ())[1:]}
        login.is_sure |= has_password or bool(_LOGIN_PATH.search(urlsplit(page.url).path))
        self._save()
        return login.is_sure

    def note_response(self, response: Response, request: Request) -> None:
        if request.method == "POST" and (login := self._find(request.url, only_sure=False)):
            self._sent.add(request.url)
            if "Set-Cookie" in response.headers and not login.is_sure:
                login.is_sure = True
                self._save()

    def _save(self) -> None:
        records = []
        for login in self._known.values():
            with suppress(Exception):  # One that cannot be stored serves this run alone.
                step = _codec.encode(login.first_step, self._run.spider)
                records.append((step, login.urls, login.is_sure))
        if len(value := pickle.dumps(records, _codec.PICKLE_PROTOCOL)) <= _codec.VALUE_LIMIT_BYTES:
            self._run.tell(self._run.store.set_value, _VALUE, value)

    def is_login(self, url: str) -> bool:
        return self._find(url) is not None or any(_is_at(url, step.url) for step in self._marked)

    def is_answer_to_form(self, request: Request) -> bool:
        """Whether it posts a login's form, or was redirected from one."""
        was_posted = request.method == "POST" or _origin(request) in self._sent
        return was_posted and self._find(_origin(request), only_sure=False) is not None

    def is_next_step(self, request: Request, parent: Request) -> bool:
        is_form_of_page = parent.method == "GET" and not self.is_answer_to_form(parent)
        is_step = request.method == "POST" and (is_form_of_page or self.is_login(request.url))
        if is_step:
            self._sent.add(request.url)
        return is_step or is_first(request)

    def leads_to_login(self, request: Request, url: str) -> bool:
        if not self.is_login(url) or self.is_login(request.url) or _LOGOUT.search(request.url):
            return False
        login = self._find(url)
        is_way_in = login is not None and _origin(login.first_step) == _origin(request)
        return not (is_way_in and request.meta.get("is_start_request"))

    def first_steps(self, url: str) -> list[Request]:
        """Of the login to which a page was sent, or else of those on the page's own site."""
        if self._marked:
            return self._marked
        if login := self._find(url):
            return [login.first_step]
        steps = [login.first_step for login in self._known.values() if login.is_sure]
        return [step for step in steps if _site(step.url) == _site(url)]

    def _find(self, url: str, only_sure: bool = True) -> _Login | None:
        for login in self._known.values():
            if (login.is_sure or not only_sure) and any(_is_at(url, its) for its in login.urls):
                return login
        return None

    @property
    def is_on_trial(self) -> bool:
        """The first page after a login goes alone, so that a refusal is plainly its own."""
        return self._trial is not None

    def note_dispatch(self, ticket: Ticket) -> None:
        ticket.session = self.session
        if self._is_trial_due and ticket.lease is not None:
            self._is_trial_due, self._trial = False, ticket

    def note_download(self, ticket: Ticket) -> None:
        if ticket is self._trial:
            self._trial = None
        if ticket.logs_in_again and ticket.download_failure:
            # The next refusal may try again.
            self._in_vain.add(self.session)
            self._is_proven = True
        elif ticket.lease and ticket.response and not ticket.failure:
            self._is_proven |= ticket.session == self.session

    def answer_refusal(self, ticket: Ticket) -> list[Request] | None:
        """The requests to run before the page is tried again. None if that would not help."""
        assert ticket.lease is not None and ticket.refused_at is not None
        if ticket.session != self.session:
            return []
        self._causes[ticket.lease.id] += 1
        if not self._is_proven or self._causes[ticket.lease.id] > _LOGINS_FOR_ONE_PAGE:
            self._in_vain.add(self.session)
            return None
        if len(self._in_vain) >= _MOST_LOGINS_IN_VAIN:
            return None
        logger.info("Logging in again, since %s was refused.", ticket.request)
        self.session += 1
        self._is_proven, self._is_trial_due = False, True
        steps = self.first_steps(ticket.refused_at)
        for step in steps if not self._marked else ():
            self._drop_cookies(step)
        return [_codec.afresh(step) for step in steps]

    def _drop_cookies(self, step: Request) -> None:
        """A site may not show its form to a session that it still knows."""
        if middleware := self._run.crawler.get_downloader_middleware(CookiesMiddleware):
            jar = middleware.jars[step.meta.get("cookiejar")]
            for domain in list(jar._cookies):
                if _site(f"//{domain.lstrip('.').removesuffix('.local')}") == _site(step.url):
                    jar.clear(domain)


def _origin(request: Request) -> str:
    return str((request.meta.get("redirect_urls") or [request.url])[0])


def _site(url: str) -> list[str]:
    return (urlsplit(url).hostname or "").split(".")[-2:]


def _is_at(url: str, login_url: str) -> bool:
    """Whether they are one page, but for a `?next=`, which holds a path or an address."""
    target, login = urlsplit(url), urlsplit(login_url)
    if (target.netloc, target.path.rstrip("/")) != (login.netloc, login.path.rstrip("/")):
        return False
    fixed = {(name, value) for name, value in parse_qsl(login.query) if "/" not in value}
    return bool(_LOGIN_PATH.search(login.path)) or fixed <= set(parse_qsl(target.query))


def _has_password(form: Request, page: Response | None) -> bool:
    if _PASSWORD_FIELD.search(form.body):
        return True
    if not isinstance(page, TextResponse) or b"password" not in page.body:
        return False
    with suppress(ValueError):  # A page of JSON.
        names = page.xpath("//input[@type='password']/@name").getall()
        return any(name in names for name, _ in parse_qsl(form.body.decode("latin-1")))
    return False
