"""A new request's way in: is it a duplicate, what is its key, and can the store hold it?"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from scrapy import Request, signals
from twisted.internet.defer import Deferred

from seenlog import Push
from seenlog.scrapy import _codec
from seenlog.scrapy._calls import at_once, report_errors
from seenlog.scrapy._dupefilter import filters_duplicates, memory_filter
from seenlog.scrapy._keys import Source, next_key
from seenlog.scrapy._log import describe, logger
from seenlog.scrapy._logins import SHUT_OUT, Logins
from seenlog.scrapy._memory import MemoryQueue
from seenlog.scrapy._pushes import Fate
from seenlog.scrapy._recorder import Recorder
from seenlog.scrapy._run import Run
from seenlog.scrapy._siblings import Siblings
from seenlog.scrapy._ticket import Arrival, Ticket, is_first

# Well within the store's limit: a completion with a link past that would cost the page an attempt.
_SURELY_STORABLE_BYTES = 16 << 20
_MOST_WAITING_STARTS = 1000


@dataclass
class Intake:
    run: Run
    recorder: Recorder
    logins: Logins
    memory: MemoryQueue
    on_late_answer: Callable[[], object]

    def __post_init__(self) -> None:
        self._filters = filters_duplicates(self.run.crawler)
        # Only to log and count duplicates as the stock filter does.
        self._duplicates = memory_filter(self.run.crawler)
        self.siblings = Siblings(self.run.spider)
        self._start_position = 0
        self._position_at_last_look = 0
        self._waiting_starts: list[Arrival] = []
        self._report_unserializable = True
        self.unfinished_first: set[Ticket] = set()
        self.unanswered: set[Deferred[bool]] = set()

    def take(self, request: Request) -> bool:
        """False if it is dropped. If that is learnt only later, the signal is sent from here."""
        parent = self.run.engine.parent_of(request)
        is_start = self.run.engine.is_start(request)
        self._start_position += is_start
        parents = self._possible_parents(parent, is_start)
        try:
            fingerprint = self.run.fingerprint(request)
        except Exception as error:
            logger.exception(
                "Cannot fingerprint %s. Mend the request or the fingerprinter.", request
            )
            for suspect in parents:
                suspect.fail(f"fingerprinting {request} raised {describe(error)}")
            return False

        follows = parent if parent is not None and parent.successor is request else None
        if follows is not None and follows.setback is not None:
            # The store itself brings the page back.
            self._count_stored()
            return True
        is_filtered = self._filters and not request.dont_filter
        position = self._start_position
        arrival = Arrival(
            request, fingerprint, fingerprint, is_filtered, parents, follows, position
        )
        arrival.via = parent.request.url if parent is not None else None
        if parent is not None and parent.logs_in_again:
            is_step = follows is not None or self.logins.is_next_step(request, parent.request)
            return is_step and self.log_in_again(request, parents)
        if is_start:
            self.logins.note_start(request)
        self._exempt(arrival, parent, is_start)
        if is_first(request):
            if arrival.is_filtered and fingerprint in self.memory.seen:
                return self._drop_duplicate(request)
            if ticket := self.memory.keep(arrival):
                self.unfinished_first.add(ticket)
            return True
        asks_at_once = arrival.is_filtered and follows is None and not self.run.is_shared
        if asks_at_once and fingerprint in self.run.store:
            return self._drop_duplicate(request)
        if not arrival.is_filtered and not arrival.is_forced:
            arrival.key = next_key(self._source(request, parent, is_start), fingerprint)

        if follows is not None:
            arrival.shared = follows.shared
        elif (parent is not None or is_start) and (found := self.siblings.mutables_of(request)):
            # The spider may change the request itself before it is taken in.
            arrival.request, arrival.shared = request.copy(), found
            (parent.waiting if parent else self._waiting_starts).append(arrival)
            return True
        if self.run.is_shared:
            return self._begin(arrival)
        return at_once(self._store_request(arrival))

    def _exempt(self, arrival: Arrival, parent: Ticket | None, is_start: bool) -> None:
        """Finds the requests that go ahead though they are seen, and the spider's own retries."""
        request, follows = arrival.request, arrival.follows
        is_later_crawl = self.run.round.number > 0
        if follows is not None:
            is_landing = self.logins.is_answer_to_form(request) and request.method == "GET"
            if arrival.is_filtered and self._comes_back(follows, request, arrival.fingerprint):
                arrival.is_filtered = False
            elif arrival.is_filtered and is_later_crawl and is_landing:
                arrival.is_forced = not self.logins.is_login(request.url)
                arrival.is_filtered = not arrival.is_forced
        elif request.method == "POST" and (parent or is_start) and not is_first(request):
            # A new crawl has no cookies, and must log in though the last one sent the same form.
            is_login = self.logins.note_form(request, parent)
            arrival.is_filtered &= not (is_login and is_later_crawl)
        if parent is not None and not arrival.is_filtered and request.url == parent.request.url:
            is_counted = request.meta.get("retry_times") != parent.request.meta.get("retry_times")
            parent.is_retried |= is_counted or parent.download_failure is not None
            parent.download_failure = None

    def log_in_again(self, request: Request, parents: list[Ticket]) -> bool:
        if ticket := self.memory.keep(Arrival(request, b"", b"", False, parents, None, 0)):
            ticket.logs_in_again = True
            self.unfinished_first.add(ticket)
        return True

    def take_waiting(self, parent: Ticket | None) -> None:
        """To be called once a page has yielded all its links. None stands for `start()`."""
        waiting = parent.waiting if parent else self._waiting_starts
        if waiting:
            self.siblings.keep_shared([arrival.shared for arrival in waiting], parent)
            arrivals, waiting[:] = list(waiting), []
            for arrival in arrivals:
                self._begin(arrival, is_late=True)

    def look_at_starts(self) -> None:
        """`start()` may never end, so its requests wait only until it pauses."""
        has_paused = self._position_at_last_look == self._start_position
        self._position_at_last_look = self._start_position
        if has_paused or len(self._waiting_starts) >= _MOST_WAITING_STARTS:
            self.take_waiting(None)

    def move_to_store(self, ticket: Ticket) -> None:
        """For a request in memory whose shared objects have turned out to be only read."""
        assert ticket.arrival is not None
        ticket.in_memory.clear()
        self.memory.seen.discard(ticket.arrival.key)
        arrival = replace(ticket.arrival, parents=[ticket], follows=None, shared={})
        self._begin(arrival, is_late=True)

    def _begin(self, arrival: Arrival, is_late: bool = False) -> bool:
        """Until the store has answered, no page that may have yielded the request can be done."""
        was_taken = True

        def end(is_taken: bool | None) -> None:
            nonlocal was_taken
            was_taken = bool(is_taken)
            self.unanswered.remove(answer)
            for parent in arrival.parents:
                parent.unanswered -= 1
            if is_late and not is_taken:
                send = self.run.crawler.signals.send_catch_log
                send(signals.request_dropped, request=arrival.request, spider=self.run.spider)
            if is_late:
                self.on_late_answer()

        for parent in arrival.parents:
            parent.unanswered += 1
        answer = Deferred.fromCoroutine(self._store_request(arrival))
        self.unanswered.add(answer)
        report_errors(answer, self.run.stop).addCallback(end)
        is_late = True
        return was_taken

    async def _store_request(self, arrival: Arrival) -> bool:
        request = arrival.request
        if arrival.follows is not None and await self._is_sent_to_login(arrival.follows, request):
            return False
        if arrival.is_filtered and arrival.fingerprint in self.memory.seen:
            return self._drop_duplicate(request)
        # For a link, the answer to its push will do, and saves a round trip.
        if (arrival.follows or arrival.shared) and await self._proves_seen(arrival):
            return self._drop_duplicate(request)
        if arrival.shared:
            if arrival.is_filtered or not await self.run.ask(lambda: arrival.key in self.run.store):
                self.memory.keep(arrival)
            return True
        match await self._push(arrival):
            case Fate.QUEUED:
                self._count_stored()
            case Fate.REFUSED:
                logger.debug("A rule of the store refused %s", request)
                self.run.stats.inc_value("seenlog/refused")
                return False
            case Fate.SEEN if arrival.is_filtered:
                return self._drop_duplicate(request)
            case Fate.SEEN:
                self.run.stats.inc_value("seenlog/already_recorded")
            case _ if await self._proves_seen(arrival):
                return self._drop_duplicate(request)
            case Fate.TOO_LARGE:
                self._keep_unserializable(arrival, "it is too large for the store")
            case error:
                self._keep_unserializable(arrival, error)
        return True

    def _count_stored(self) -> None:
        self.run.stats.inc_value("scheduler/enqueued/disk")
        self.run.stats.inc_value("scheduler/enqueued")

    async def _is_sent_to_login(self, ticket: Ticket, successor: Request) -> bool:
        if self.run.is_shared:
            await self.logins.load()  # Another process may have been the one to log in.
        url = successor.url
        if ticket.root.lease is None or not self.logins.leads_to_login(ticket.request, url):
            return False
        ticket.refuse(f"{SHUT_OUT}: it was redirected to the login page {url:.200}", url)
        return True

    async def _proves_seen(self, arrival: Arrival) -> bool:
        if not arrival.is_filtered:
            return False
        is_stored = await self.run.ask(lambda: arrival.fingerprint in self.run.store)
        return is_stored or arrival.fingerprint in self.memory.seen

    async def _push(self, arrival: Arrival) -> Fate | Exception:
        """Returns an error that is the request's own. If it were raised, each resume would stop."""
        request, follows = arrival.request, arrival.follows
        try:
            payload = _codec.encode(request, self.run.spider)
            push = Push(
                request.url,
                key=arrival.key,
                payload=payload,
                priority=_codec.stored_priority(request, arrival.start_position),
                group=self.run.engine.slot_of(request),
                depth=_codec.depth(request),
                force=arrival.is_forced,
                via=arrival.via,
            )
        except Exception as error:  # Pickling runs the project's own code.
            return error
        if follows is not None:
            follows.is_replaced = True
            is_small = len(payload) + len(request.url) < _SURELY_STORABLE_BYTES
            if follows.holds > 1 or follows.failure or not is_small:
                follows = None
        return await self.recorder.push(push, arrival.key, in_place_of=follows)

    def _drop_duplicate(self, request: Request) -> bool:
        self._duplicates.log(request, self.run.spider)
        return False

    def _keep_unserializable(self, arrival: Arrival, reason: object) -> None:
        self.run.stats.inc_value("scheduler/unserializable")
        if self._report_unserializable:
            logger.warning(
                "Unable to serialize request: %s - reason: %s - it is kept in memory, and its "
                "parent stays pending until it is done. Use the spider's methods as callbacks, "
                "and plain data in meta. Set SCHEDULER_DEBUG to log every such request.",
                arrival.request,
                reason,
            )
            self._report_unserializable = self.run.settings.getbool("SCHEDULER_DEBUG")
        self.memory.keep(arrival)

    def _comes_back(self, parent: Ticket, redirect: Request, fingerprint: bytes) -> bool:
        """Whether a redirect leads to a page of its own chain, as after setting a cookie."""
        earlier = redirect.meta.get("redirect_urls", [])
        return bool(earlier) and (
            redirect.url in earlier[:-1] or self.run.fingerprint(parent.request) == fingerprint
        )

    def _source(self, request: Request, parent: Ticket | None, is_start: bool) -> Source | None:
        """What will yield this `dont_filter` request again after a kill, if that is known."""
        if is_start and "seenlog_revisit" in request.meta:
            return self.run.round.revisited_start_requests
        if is_start:
            return self.run.round.start_requests
        if parent is None:
            return None
        if parent.lease is None and is_first(parent.request):
            return self.run.round.links_of_first_requests
        if parent.children is None and parent.arrival is not None:
            parent.children = self.run.round.links_of(parent.arrival.key)
        elif parent.children is None and parent.lease is not None:
            name = b"entry %d %b" % (parent.lease.id, parent.lease.digest)
            # An entry keeps its number from one visit to the next.
            if visit := parent.request.meta.get("seenlog_visit"):
                name += b" visit %a" % visit
            parent.children = Source(name)
        return parent.children

    def _possible_parents(self, parent: Ticket | None, is_start: bool) -> list[Ticket]:
        if is_start:
            return []
        # A direct call of `engine.crawl` may be the work of any request in the engine.
        return [parent] if parent is not None else self.run.engine.tickets()
