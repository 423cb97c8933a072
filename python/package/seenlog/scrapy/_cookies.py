"""Keeps Scrapy's cookie jars in the store's values, so that a session outlives a kill."""

import pickle
from collections import defaultdict
from collections.abc import Callable, Hashable
from http.cookiejar import Cookie

from scrapy.downloadermiddlewares.cookies import CookiesMiddleware
from scrapy.http.cookies import CookieJar

from seenlog.scrapy._codec import PICKLE_PROTOCOL
from seenlog.scrapy._log import describe, logger
from seenlog.scrapy._run import Run

_PREFIX = "scrapy.cookies."
# A store holds few values, and a broad crawl meets many domains. A change rewrites one value.
_VALUES = 256
# Half of what a store's values may take in all.
_LIMIT_BYTES = 8 << 20

_Place = tuple[Hashable, str]
"""The key of a jar, and a domain in it."""


class Cookies:
    def __init__(self, run: Run) -> None:
        store = self._store = run.store
        self._changed: set[_Place] = set()
        self._value_of: dict[_Place, str] = {}
        self._pickles: defaultdict[str, dict[_Place, bytes]] = defaultdict(dict)
        self._bytes = 0
        self._has_warned = False
        self._jars = _Jars(self._watch)
        for name, value in store.values(_PREFIX).items():
            if run.round.is_resumed:
                self._restore(name, value)
            else:
                store.remove_value(name)
        self._changed.clear()
        if middleware := run.crawler.get_downloader_middleware(CookiesMiddleware):
            for key, jar in middleware.jars.items():
                for cookie in jar:
                    self._jars[key].set_cookie(cookie)
            middleware.jars = self._jars

    def save(self) -> None:
        """To be called before any request or completion that may rest on a cookie is recorded."""
        while self._changed:
            place = self._changed.pop()
            name = self._value_of.setdefault(place, f"{_PREFIX}{len(self._value_of) % _VALUES}")
            try:
                self._save(place, name)
            except OSError:
                raise
            except Exception as error:  # Too many cookies, or a jar's key that cannot be pickled.
                if not self._has_warned:
                    logger.warning("Some cookies will not outlive this run: %s.", describe(error))
                self._has_warned = True

    def _save(self, place: _Place, name: str) -> None:
        key, domain = place
        paths = self._jars[key]._cookies.get(domain, {})
        cookies = [cookie for by_name in paths.values() for cookie in by_name.values()]
        new = pickle.dumps((place, cookies), PICKLE_PROTOCOL)
        old = self._pickles[name].get(place, b"")
        if new == old:
            return
        if self._bytes + len(new) - len(old) > _LIMIT_BYTES:
            raise ValueError(f"a store keeps at most {_LIMIT_BYTES >> 20} MiB of them")
        pickles = self._pickles[name] | {place: new}
        self._store.set_value(name, pickle.dumps(list(pickles.values()), PICKLE_PROTOCOL))
        self._pickles[name] = pickles
        self._bytes += len(new) - len(old)

    def _restore(self, name: str, value: bytes) -> None:
        for pickled in pickle.loads(value):
            try:
                place, cookies = pickle.loads(pickled)
            except Exception as error:  # The class of a jar's key may be gone.
                logger.warning("Cannot restore some cookies: %s.", describe(error))
                continue
            self._value_of[place] = name
            self._pickles[name][place] = pickled
            self._bytes += len(pickled)
            for cookie in cookies:
                self._jars[place[0]].set_cookie(cookie)

    def _watch(self, key: Hashable, jar: CookieJar) -> None:
        """Every change to a jar goes through one of these two methods."""
        set_cookie, clear = jar.jar.set_cookie, jar.jar.clear

        def watched_set_cookie(cookie: Cookie) -> None:
            self._changed.add((key, cookie.domain))
            set_cookie(cookie)

        def watched_clear(
            domain: str | None = None, path: str | None = None, name: str | None = None
        ) -> None:
            domains = list(jar._cookies) if domain is None else [domain]
            self._changed.update((key, each) for each in domains)
            clear(domain, path, name)

        vars(jar.jar).update(set_cookie=watched_set_cookie, clear=watched_clear)


class _Jars(defaultdict[Hashable, CookieJar]):
    def __init__(self, watch: Callable[[Hashable, CookieJar], None]) -> None:
        super().__init__()
        self._watch = watch

    def __missing__(self, key: Hashable) -> CookieJar:
        jar = self[key] = CookieJar()
        return jar

    def __setitem__(self, key: Hashable, jar: CookieJar) -> None:
        self._watch(key, jar)
        super().__setitem__(key, jar)
