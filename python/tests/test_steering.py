"""Hosts, rules, depth, revisits and values."""

import math
import time
from datetime import timedelta

import pytest

import seenlog
from seenlog import AdaptiveRevisit, Push, Store

A1, A2, B1 = "https://a.test/1", "https://a.test/2", "https://b.test/1"
HOUR = 3600


def from_now(seconds):
    return pytest.approx(time.time() + seconds, abs=300)


def test_a_throttle_rests_the_whole_host_at_no_cost(store):
    store.push_many([A1, A2, B1])
    assert store.throttle(store.lease(), HOUR)
    assert [lease.url for lease in store.lease_many(3)] == [B1]
    host = store.host("A.test.")
    assert (host["state"], host["until"], host["pending"]) == ("resting", from_now(HOUR), 2)
    store.set_host("a.test", paused=False)
    assert store.lease().attempts == 0


def test_a_hosts_settings_are_kept_listed_and_reset(path):
    with Store(path, group_by="domain") as store:
        store.push_many([A1, "https://www.a.test/", B1])
        store.set_host("b.test", delay=timedelta(seconds=1.5), per_host=2, quota=7, paused=True)
    with Store(path) as store:
        assert store.stats()["group_by"] == "domain"
        a, b = store.hosts()
        assert (a["host"], a["pending"]) == ("a.test", 2)
        counts = {"pending": 1, "leased": 0, "done": 0, "failed": 0, "last_error": None}
        settings = {"delay": 1.5, "per_host": 2, "quota": 7}
        state = {"state": "paused", "until": None, "outage": None}
        assert b == {"host": "b.test"} | state | counts | settings
        b = store.set_host(B1, reset=True, pause_for=HOUR)
        assert (b["quota"], b["until"]) == (None, from_now(HOUR))


def test_held_entries_end_a_waiting_lease(store):
    store.push_many([A1, A2])
    store.set_host("*", quota=1)
    store.complete(store.lease())
    assert store.lease(wait=math.inf) is None and store.is_drained()
    assert [store.stats()[name] for name in ("done", "hosts", "pending", "held")] == [1, 1, 1, 1]


def test_a_host_that_keeps_failing_rests(path):
    with Store(path, rest_after_failures=1, backoff=HOUR) as store:
        store.push_many([A1, A2])
        store.fail(store.lease(), "timed out")
        assert store.lease() is None and store.host(A1)["last_error"] == "timed out"


def test_rules_refuse_by_url_and_depth_and_mark_nothing(store):
    store.change_rules(add=[("block", "*/a b/*"), ("max-depth", 1)])
    assert not store.push("https://a.test/a b/1") and not store.push(A1, depth=2)
    store.push(A1)
    store.complete(store.lease(), [A2])
    lease = store.lease()
    assert lease.depth == 1 and store.complete(lease, [B1]) == [False] and B1 not in store
    assert store.rules() == {("block", "*/a b/*"): 1, ("max-depth", 1): 2}
    assert (store.refusing_rule(B1), store.refusing_rule(B1, 2)) == (None, ("max-depth", 1))
    store.change_rules(remove=store.rules())
    assert store.push_many([Push(url, depth=5) for url in (B1, "https://c.test/")]) == [False, True]
    assert {entry.url: entry.depth for entry in store.pending()} == {
        "https://a.test/a b/1": 0,
        B1: 2,
        "https://c.test/": 5,
    }


def test_a_revisit_its_payload_and_values_are_kept_together(path):
    with Store(path) as store:
        store.push(A1)
        store.push(B1, after=2 * HOUR)
        store.complete(store.lease(), revisit=HOUR, payload=b"etag", values={"offset": b"7"})
    with Store(path) as store:
        due = [(entry.url, entry.payload, entry.not_before) for entry in store.revisits()]
        assert due == [(A1, b"etag", from_now(HOUR)), (B1, b"", from_now(2 * HOUR))]
        assert store.is_drained() and list(store.pending()) == []
        assert (store.stats()["revisits"], store.stats()["next_revisit"]) == (2, from_now(HOUR))
        store.set_value("other", b"")
        assert store.values() == {"offset": b"7", "other": b""}
        assert store.values("of") == {"offset": b"7"}
        store.remove_value("offset")
        assert (store.value("offset"), store.value("other")) == (None, b"")


@pytest.mark.parametrize(("changed", "interval"), [(True, 0.1), (False, 0.3)])
def test_an_adaptive_revisit_follows_the_page(store, changed, interval):
    store.push(A1)
    store.complete(store.lease(), revisit=0.2)
    time.sleep(0.21)
    lease, before = store.lease(), time.time()
    store.complete(lease, revisit=AdaptiveRevisit(changed=changed, least=0, most=HOUR))
    (entry,) = store.revisits()
    assert before + interval - 0.002 <= entry.not_before <= time.time() + interval


def test_retry_takes_a_glob(store):
    store.push_many([A1, B1])
    for lease in store.lease_many(2):
        store.park(lease)
    assert store.retry_failed("*//b.test/*") == 1
    assert [entry.url for entry in store.failed()] == [A1]


def test_a_bad_argument_is_named_and_leaves_the_lease_out(store):
    store.push(A1)
    lease = store.lease()
    invalid = seenlog.InvalidError
    for error, words, call in [
        (invalid, "only a revisit", lambda: store.complete(lease, payload=b"etag")),
        (invalid, "revisit", lambda: store.complete(lease, revisit=-1)),
        (TypeError, "not a bool", lambda: store.complete(lease, revisit=True)),
        (TypeError, "values", lambda: store.complete(lease, values={"offset": 7})),
        (invalid, "most", lambda: AdaptiveRevisit(changed=True, least=2, most=1)),
        (invalid, "quota", lambda: store.set_host("a.test", quota=-1)),
        (invalid, "not both", lambda: store.set_host("a.test", paused=True, pause_for=1)),
        (TypeError, "'dealy'", lambda: store.set_host("a.test", dealy=1)),
        (invalid, "max-depth", lambda: store.change_rules(add=[("max_depth", 1)])),
        (TypeError, "such as", lambda: store.change_rules(add=("block", "*"))),
        (seenlog.TooLargeError, "value", lambda: store.set_value("big", bytes(2 << 20))),
    ]:
        with pytest.raises(error, match=words):
            call()
    assert store.complete(lease) == [] and store.stats()["done"] == 1
