"""A call that raises after it has marked keys still gives their answers."""

import errno
import logging
import resource
import signal
import socket
import threading
from contextlib import contextmanager

import pytest
from harness import wait_until

import seenlog
from seenlog import Store

RECORD_KEYS = 1_000_000


def urls(count):
    return [b"https://example.com/%d" % n for n in range(count)]


@contextmanager
def files_limited_to(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_disk_that_fills_half_way_gives_the_answers_so_far(path):
    keys = urls(2 * RECORD_KEYS)
    with Store(path, durability="process") as store:
        store.add(keys[1])
        # Room for one record of 16 MB, and not for two.
        with files_limited_to(24 << 20), pytest.raises(seenlog.StorageError) as raised:
            store.add_many(keys)
    answers = raised.value.answers
    assert raised.value.errno == errno.EFBIG
    assert answers == [True, False] + [True] * (RECORD_KEYS - 2)
    with Store(path) as store:
        assert store.add_many(keys) == [False] * RECORD_KEYS + [True] * RECORD_KEYS


def test_forgetting_gives_them_too(path):
    keys = urls(2 * RECORD_KEYS)
    with Store(path, durability="process") as store:
        store.add_many(keys[1:])
        store.compact()
        with files_limited_to(24 << 20), pytest.raises(seenlog.StorageError) as raised:
            store.forget_many(keys)
        assert raised.value.answers == [False] + [True] * (RECORD_KEYS - 1)
        assert store.contains_many(keys) == [False] * RECORD_KEYS + [True] * RECORD_KEYS


@pytest.mark.parametrize("call", ["add_many", "forget_many", "push_many"])
def test_a_batch_that_changed_nothing_has_no_answers(store, call):
    store.add("old")
    with files_limited_to(0), pytest.raises(seenlog.StorageError) as refused:
        getattr(store, call)(["old", "new"])
    with pytest.raises(TypeError) as mistyped:
        getattr(store, call)(["old", "new", None])
    assert refused.value.answers == mistyped.value.answers == []
    assert store.contains_many(["old", "new"]) == [True, False]


def test_every_error_has_answers(path):
    with pytest.raises(seenlog.NotFoundError) as raised:
        Store(path, create=False)
    assert not raised.value.answers


@contextmanager
def memory_limited_to(size, server):
    def configure(size):
        with socket.create_connection(("127.0.0.1", server.port)) as link:
            link.sendall(f"AUTH {server.password}\nCONFIG SET maxmemory {size}\n".encode())
            with link.makefile() as replies:
                assert [replies.readline(), replies.readline()] == ["+OK\n"] * 2

    configure(size)
    yield
    configure(0)


def test_a_fleet_that_fills_half_way_hides_no_marked_key(server):
    keys = urls(200_000)
    with Store(server.address.replace("#", "?retry_for=0.1#")) as store:
        with memory_limited_to("6mb", server), pytest.raises(seenlog.FleetError) as raised:
            store.add_many(keys)
        answers, seen = raised.value.answers, store.contains_many(keys)
    assert any(seen) and not all(seen)
    assert all(answers) and not any(seen[len(answers) :])


def test_pushing_the_rest_again_after_a_fleet_filled_queues_each_url_once(server):
    keys = urls(50_000)
    with Store(server.address.replace("#", "?retry_for=0.1#")) as store:
        with memory_limited_to("10mb", server), pytest.raises(seenlog.FleetError) as raised:
            store.push_many(keys)
        assert 0 < store.stats()["pending"] < len(keys)
        store.push_many(keys[len(raised.value.answers) :])
        assert store.stats()["pending"] == len(keys)


def test_ctrl_c_during_a_batch_gives_the_answers_so_far(path):
    keys = urls(3 * RECORD_KEYS)
    with Store(path, durability="process") as store:

        def interrupt():
            wait_until(lambda: keys[0] in store)
            signal.raise_signal(signal.SIGINT)

        with pytest.raises(KeyboardInterrupt) as raised:
            threading.Thread(target=interrupt).start()
            store.add_many(keys)
        assert all(raised.value.answers) and len(raised.value.answers) == len(store) > 0


def test_ctrl_c_is_not_swallowed_by_a_warning(path, monkeypatch):
    interrupting = [lambda _: signal.raise_signal(signal.SIGINT)]
    monkeypatch.setattr(logging.getLogger("seenlog"), "filters", interrupting)
    overfull = Store(path, mode="bitmap", capacity=100)
    with overfull as store, pytest.raises(KeyboardInterrupt) as raised:
        store.add_many(urls(5000))
    assert len(raised.value.answers) == 5000


@pytest.mark.parametrize("call", ["add", "add_many", "push", "push_many", "complete"])
def test_ctrl_c_as_a_call_returns_does_not_lose_its_result(server, call):
    with Store(server.address) as store:
        store.push("page")
        lease = store.lease()
        arguments = {"add": ["a"], "push": ["a"], "complete": [lease, ["a"]]}.get(call, [["a"]])

        def interrupt():
            signal.raise_signal(signal.SIGINT)
            server.process.send_signal(signal.SIGCONT)

        # The call waits for the stopped server until the signal has come.
        server.process.send_signal(signal.SIGSTOP)
        thread = threading.Timer(0.5, interrupt)
        with pytest.raises(KeyboardInterrupt) as raised:
            thread.start()
            getattr(store, call)(*arguments)
        thread.join()
        assert raised.value.answers == [True] and "a" in store
