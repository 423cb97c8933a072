"""The requests that are not in the store: those that run first, and those that it cannot hold."""

from scrapy import Request, Spider
from scrapy.core import scheduler as stock
from scrapy.crawler import Crawler
from scrapy.dupefilters import BaseDupeFilter
from scrapy.utils.misc import load_object

from seenlog.scrapy._log import describe, logger
from seenlog.scrapy._ticket import Arrival, Ticket


class MemoryQueue:
    def __init__(self, crawler: Crawler, spider: Spider) -> None:
        self._queue = memory_scheduler(crawler, BaseDupeFilter())
        self._queue.open(spider)
        self._tickets: dict[Request, Ticket] = {}
        self.seen: set[bytes] = set()

    def __len__(self) -> int:
        return len(self._tickets)

    def keep(self, arrival: Arrival) -> Ticket | None:
        request, parents = arrival.request, arrival.parents
        if arrival.is_filtered:
            self.seen.add(arrival.fingerprint)
        try:
            request = request.copy()  # The same object may be scheduled twice.
            self._queue.enqueue_request(request)
        except Exception as error:
            logger.exception("Cannot queue %s. Mend the code that makes this request.", request)
            for suspect in parents:
                suspect.fail(f"queueing {request} raised {describe(error)}")
            return None
        ticket = self._tickets[request] = Ticket(request, arrival=arrival, in_memory=[arrival])
        ticket.hold_back(parents)
        return ticket

    def take(self) -> Ticket | None:
        request = self._queue.next_request() if self._tickets else None
        return None if request is None else self._tickets.pop(request)


def memory_scheduler(crawler: Crawler, dupefilter: BaseDupeFilter) -> stock.Scheduler:
    """Scrapy's own scheduler, with no disk queue even if `JOBDIR` is set."""
    return stock.Scheduler(
        dupefilter=dupefilter,
        mqclass=load_object(crawler.settings["SCHEDULER_MEMORY_QUEUE"]),
        pqclass=load_object(crawler.settings["SCHEDULER_PRIORITY_QUEUE"]),
        stats=crawler.stats,
        crawler=crawler,
    )
