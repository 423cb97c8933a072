"""`Store` as a frontier."""

import hashlib
import math
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import A, B, C

import seenlog
from seenlog import Push, Store


@pytest.fixture
def store(location):
    with Store(location, backoff=0, max_attempts=2) as store:
        yield store


def urls(entries):
    return sorted(entry.url for entry in entries)


def test_completing_pushes_the_new_links(store):
    assert [store.push(A, priority=-3, payload=b"\0depth"), store.push(A)] == [True, False]
    lease = store.lease()
    assert (lease.url, lease.priority, lease.payload) == (A, -3, b"\0depth")
    assert (lease.group, lease.digest) == ("example.com", hashlib.md5(A.encode()).digest())
    assert store.lease() is None and not store.is_drained()
    assert store.complete(lease, [A, B.encode(), Push(C, priority=1)]) == [False, True, True]
    assert urls(store.pending()) == [B, C]
    for lease in store.lease_many(5):
        store.complete(lease)
    assert store.is_drained()


def test_a_push_may_have_its_own_key_and_be_forced(store):
    pushes = [Push(A, key=b"1"), Push(A, key=b"2"), Push(B, key=b"1"), Push(C, key="1", force=True)]
    assert store.push_many(pushes) == [True, True, False, True]
    assert A not in store and b"2" in store


def test_a_url_that_is_not_utf8_comes_back_whole(store):
    store.push(b"http://example.com/\xff")
    lease = store.lease()
    assert lease.url_bytes == b"http://example.com/\xff" and lease.url in store


def test_failures_are_retried_then_parked_then_requeued(store):
    store.push(A)
    for attempts in range(2):
        lease = store.lease(wait=math.inf)
        assert lease.attempts == attempts
        assert store.fail(lease, "503")
    assert store.lease(wait=math.inf) is None
    assert [(entry.url, entry.reason) for entry in store.failed()] == [(A, "503")]
    assert store.retry_failed() == 1
    assert store.park(store.lease(), "gone") and store.stats()["failed"] == 1


def test_a_lease_that_is_dropped_released_or_deferred_costs_no_attempt(store):
    store.push(A)
    store.lease()
    store.release(store.lease(wait=60))
    lease = store.lease(wait=60)
    assert store.renew(lease) and lease.attempts == 0
    assert store.defer(lease, 3600)
    assert store.lease(wait=0.01) is None
    assert [entry.not_before is not None for entry in store.pending()] == [True]


def test_a_lease_ends_once(store):
    store.push(A)
    lease = store.lease()
    with pytest.raises(TypeError):
        store.complete(lease, [B, 7])
    store.complete(lease)
    with pytest.raises(seenlog.InvalidError, match="already been ended"):
        store.fail(lease)
    assert not store.renew(lease) and lease.url == A and B not in store


def test_a_payload_past_the_limit_is_refused(store):
    with pytest.raises(seenlog.TooLargeError, match="payload"):
        store.push(A, payload=bytes((64 << 20) + 1))
    assert A not in store


def test_a_lease_that_outlives_its_store_is_pending(location):
    with Store(location) as store:
        store.push(A)
        lease = store.lease()
    with pytest.raises(seenlog.ClosedError):
        store.complete(lease)
    with Store(location) as store:
        assert store.lease().url == A


def test_leases_go_by_priority_then_age(path):
    with Store(path) as store:
        store.push_many([A, B, Push(C, priority=1)])
        assert [lease.url for lease in store.lease_many(3)] == [C, A, B]


def test_a_waiting_lease_gets_another_threads_link(store):
    store.push(A)
    lease = store.lease()
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(store.lease, wait=math.inf)
        store.complete(lease, [B])
        assert waiting.result().url == B


def test_a_waiting_lease_ends_on_ctrl_c_and_on_close(store):
    store.push(A)
    held = store.lease()
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        store.lease(wait=math.inf)
    signal.signal(signal.SIGALRM, before)
    closer = threading.Timer(0.05, store.close)
    closer.start()
    with pytest.raises(seenlog.ClosedError):
        store.lease(wait=math.inf)
    closer.join()
    assert held.url == A


@pytest.mark.parametrize("listing", ["pending", "failed"])
def test_a_fleets_list_is_read_as_it_is_iterated(server, listing):
    with Store(server.address + "-list", max_attempts=1) as store:
        store.push_many(f"https://example.com/{number}" for number in range(1200))
        if listing == "failed":
            for lease in store.lease_many(1200):
                store.park(lease)
        assert len({entry.url for entry in getattr(store, listing)()}) == 1200

    with Store(server.address.replace("#", "?retry_for=0#") + "-list") as store:
        entries = getattr(store, listing)()
    # It outlives its store, as a folder's does, and has not read on to the end.
    assert next(entries).url == "https://example.com/0"
    server.stop()
    with pytest.raises(seenlog.FleetError):
        list(entries)


@pytest.mark.parametrize("history", [True, False])
def test_a_status_says_what_became_of_a_url(tmp_path, history):
    with Store(tmp_path / "s", history=history) as store:
        store.push(A)
        store.complete(store.lease(), [B], result=b"200")
        told = [store.status(url) for url in (A, B, C)]
    kept = [("done", None, b"200"), ("pending", A, None), ("new", None, None)]
    bare = [("seen", None, None), ("seen", None, None), ("new", None, None)]
    assert [(it["state"], it["via"], it["result"]) for it in told] == (kept if history else bare)
