"""A store inside a service: the loop over its leases, a lease's block, and what it reports."""

import logging
import os
import signal
import threading
import time

import pytest

from seenlog import Store

A, B = "http://a.test/1", "http://a.test/2"
PAGES = [f"http://site.test/{number}" for number in range(20)]


def test_the_loop_outlasts_a_rest_and_ends_when_drained(location):
    with Store(location) as store:
        store.push(A)
        store.throttle(store.lease(), 0.5)
        assert [store.complete(lease, [B]) for lease in store.leases()] == [[True], [False]]


def test_following_waits_for_revisits_and_pushes_until_ctrl_c(location):
    with Store(location) as store:
        store.push(A, after=0.3)
        assert list(store.leases()) == []
        leases = store.leases(follow=True)
        store.complete(next(leases))
        threading.Timer(0.2, store.push, [B]).start()
        store.complete(next(leases))
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
            next(leases)
        assert store.stats()["done"] == 2


def test_a_block_ends_the_lease_that_it_has_not_ended(location):
    with Store(location, max_attempts=1) as store:
        store.push(A)
        with pytest.raises(KeyboardInterrupt), store.lease():
            raise KeyboardInterrupt
        with pytest.raises(OSError), store.lease() as lease:
            store.complete(lease, [B])
            raise OSError("after the page was done")
        with pytest.raises(KeyError), store.lease():
            raise KeyError("title")
        assert [(it.url, it.reason) for it in store.failed()] == [(B, "KeyError('title')")]
        store.retry_failed()
        with store.lease():
            pass
        assert store.stats()["done"] == 2 and store.is_drained()


def test_retries_rests_and_parks_are_counted_and_logged(location, caplog):
    caplog.set_level(logging.INFO, "seenlog")
    with Store(location, backoff=0.01) as store:
        store.push_many([A, A])
        leases, visits = store.leases(), set()
        for end, argument in (store.fail, "500"), (store.throttle, 0.05), (store.park, "404"):
            lease = next(leases)
            visits.add(lease.visit_id)
            end(lease, argument)
        assert [len(visit) for visit in visits] == [32]
        assert [store.stats()[name] for name in ("duplicates", "retries", "rests")] == [1, 1, 1]
        assert "seenlog_failed 1" in store.prometheus().splitlines()
    rest, park = (it for it in caplog.records if "a.test" in it.getMessage())
    assert (rest.levelname, park.levelname) == ("INFO", "WARNING") and "404" in park.getMessage()


def test_a_loop_that_only_calls_fail_loses_no_page_to_a_short_outage(location):
    with Store(location, backoff=0.01) as store:
        store.push_many(PAGES)
        store.complete(store.lease())
        # Long enough to spend every attempt of every page, were the pages to take the blame.
        outages, ends = [], time.monotonic() + 1
        for lease in store.leases():
            if len(outages) >= 5 and time.monotonic() > ends:
                store.complete(lease)
            else:
                store.fail(lease, "connection refused")
                outages.append(store.host("site.test")["outage"])
        assert (store.stats()["done"], store.stats()["failed"]) == (len(PAGES), 0)
        assert isinstance(outages[-1], float) and store.host("site.test")["outage"] is None


def test_a_host_that_never_answered_stays_pending(location):
    with Store(location, backoff=0.01) as store:
        store.push_many(PAGES)
        for lease in store.leases():
            store.fail(lease, "connection refused")
        host = store.host("site.test")
        assert (host["state"], host["pending"], host["failed"]) == ("down", len(PAGES), 0)
