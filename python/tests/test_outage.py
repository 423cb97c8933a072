"""A loop that only calls `fail` is safe in an outage."""

import time

from seenlog import Store

PAGES = [f"http://site.test/{number}" for number in range(20)]


def test_a_short_outage_costs_no_page(location):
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
