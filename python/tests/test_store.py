"""`Store` as a seen-set. Tests that take `location` run on a folder and on a fleet."""

import errno
import json
import logging
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from harness import A, B, C, python

import seenlog
from seenlog import Store


def test_a_url_is_new_once_and_stays_seen(location):
    with Store(location) as store:
        assert [store.add(A), store.add(A)] == [True, False]
        assert store.add_many(url for url in [A, B, B]) == [False, True, False]
        assert store.add_many([]) == []
    with Store(location) as store:
        assert A in store and C not in store
        assert store.contains_many([C, B]) == [False, True]
        assert len(store) == store.stats()["keys"] == 2


def test_a_forgotten_url_is_new_again(location):
    with Store(location) as store:
        store.add_many([A, B])
        assert [store.forget(A), store.forget(A)] == [True, False]
        assert store.forget_many([B, C]) == [True, False]
        assert store.add_many([A, B]) == [True, True]


@pytest.mark.parametrize(
    ("text", "raw"), [("é/☃", "é/☃".encode()), ("\udcff", b"\xff"), ("", b""), (" a\0", b" a\0")]
)
def test_text_is_keyed_by_its_utf8_bytes(store, text, raw):
    assert store.add_many([text, raw, bytearray(raw)]) == [True, False, False]


def test_a_batch_answers_as_a_set_does(path):
    urls = [f"https://example.com/{n * n % 20_011}" for n in range(30_000)]
    model = set()
    with Store(path, memory=1 << 20) as store:
        assert store.add_many(urls) == [url not in model and not model.add(url) for url in urls]
        store.compact()
        assert len(store) == len(model)


def test_a_batch_that_raises_marks_nothing(store):
    with pytest.raises(TypeError, match="str or bytes, not NoneType"):
        store.add_many([*map(str, range(20_000)), None])
    with pytest.raises(TypeError, match="not a single one"):
        store.add_many(A)
    assert len(store) == 0


def test_the_command_opens_the_same_store(location, command):
    with Store(location) as store:
        store.add(A)
    assert command("dedup", location, input=f"{A}\n{B}\n") == [B]
    with Store(location) as store:
        assert B in store
        theirs = json.loads("".join(command("stats", location, "--json")))
        assert theirs["keys"] == store.stats()["keys"] == 2


def test_what_returned_survives_kill_9(path):
    code = "s = seenlog.Store(sys.argv[1], durability='process'); s.add('a')"
    assert python(f"{code}; os.kill(os.getpid(), 9)", path)[0] == -signal.SIGKILL
    with Store(path) as store:
        assert "a" in store


def test_creation_settings_are_kept(path):
    rules = {"sort_query": True, "strip_params": ["utm_*"]}
    Store(path, expire_after=timedelta(days=1), order="lifo", **rules).close()
    with Store(path) as store:
        assert store.add_many([f"{A}?b=2&a=1#top", f"{A}?a=1&utm_x=y&b=2"]) == [True, False]
        assert (store.stats()["expire_after"], store.stats()["order"]) == (86_400, "lifo")
    with pytest.raises(seenlog.MismatchError) as raised:
        Store(path, order="fifo")
    assert (raised.value.stored, raised.value.requested) == ("lifo", "fifo")


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("normalize", [True, False, False, True, True]),
        ("keep_routes", [True, False, True, True, True]),
        ("strip_sessions", [True, False, False, False, True]),
        ("strip_tracking", [True, False, False, True, False]),
    ],
)
def test_each_rule_implies_normalize_and_is_kept(path, rule, expected):
    Store(path, **{rule: True}).close()
    endings = ["", "#top", "#/inbox", "?PHPSESSID=1", "?gclid=1"]
    with Store(path) as store:
        assert store.add_many([A + ending for ending in endings]) == expected


def test_an_overfull_bitmap_store_warns_through_logging(path, caplog):
    with caplog.at_level(logging.WARNING), Store(path, mode="bitmap", capacity=100) as store:
        store.add_many(map(str, range(5000)))
        assert store.stats()["false_positive_rate"] > 0.01
        with pytest.raises(seenlog.UnsupportedError):
            store.forget("1")
    assert [record.name for record in caplog.records] == ["seenlog"]


def test_an_overfull_bitmap_store_stops_unless_told_to_go_on(path):
    with Store(path, mode="bitmap", capacity=100) as store:
        store.add_many(map(str, range(200)))
        with pytest.raises(seenlog.OverfullError, match="overfill"):
            store.add("new")
    with Store(path, overfill=True) as store:
        assert any(store.add_many(map(str, range(200, 300))))


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"mode": "fuzzy"}, ValueError, "mode"),
        ({"mode": "bitmap"}, ValueError, "capacity"),
        ({"memory": -1}, ValueError, "memory"),
        ({"backoff": float("nan")}, ValueError, "backoff"),
        ({"capacity": "many"}, TypeError, "capacity"),
        ({"strip_params": "utm_*"}, TypeError, "strip_params"),
        ({"colour": "red"}, TypeError, "colour"),
        ({"create": False}, seenlog.NotFoundError, "no store"),
    ],
)
def test_a_bad_option_is_named_and_creates_nothing(path, options, error, cause):
    with pytest.raises(error, match=cause):
        Store(path, **options)
    assert not path.exists()


def test_a_second_writer_is_refused_and_a_reader_is_not(path):
    with Store(path) as writer:
        writer.add(A)
        with pytest.raises(seenlog.LockedError) as raised:
            Store(path)
        assert raised.value.pid == os.getpid()
        with Store(path, read_only=True) as reader:
            assert A in reader
            with pytest.raises(seenlog.UnsupportedError, match="read-only"):
                reader.add(B)


def test_a_store_that_is_collected_is_unlocked(path):
    Store(path).add(A)
    assert A in Store(path)


def test_damage_names_the_file(path):
    Store(path).close()
    manifest = path / "MANIFEST"
    contents = bytearray(manifest.read_bytes())
    contents[-1] ^= 1
    manifest.write_bytes(contents)
    with pytest.raises(seenlog.DamagedError) as raised:
        Store(path)
    assert raised.value.path == str(manifest)


def test_a_refused_write_is_an_os_error(path):
    code = """
import resource
store = seenlog.Store(sys.argv[1])
resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
try:
    store.add('a')
except OSError as error:
    print(type(error).__name__, error.errno, 'a' in store)
"""
    assert python(code, path)[1].split() == ["StorageError", str(errno.EFBIG), "False"]


def test_a_folder_that_is_replaced_stops_its_writer_and_is_left_alone(path, tmp_path):
    with Store(tmp_path / "backup") as backup:
        backup.add(B)
    with pytest.raises(seenlog.ReplacedError) as raised, Store(path) as store:
        path.rename(tmp_path / "moved")
        (tmp_path / "backup").rename(path)
        store.add(A)
        store.sync()
    assert raised.value.path == str(path) and isinstance(raised.value, OSError)
    with Store(path) as store:
        assert store.contains_many([A, B]) == [False, True]


def test_use_after_close_is_a_clear_error(path):
    store = Store(path)
    store.close()
    store.close()
    for use in (lambda: store.add(A), lambda: A in store, lambda: store.add_many([]), store.lease):
        with pytest.raises(seenlog.ClosedError, match="is closed"):
            use()


def test_a_forked_child_is_refused_and_leaves_the_parent_alone(location):
    code = """
store = seenlog.Store(sys.argv[1])
store.push('a')
lease = store.lease()
if os.fork() == 0:
    try:
        store.add('child')
    except seenlog.ForkedError as error:
        print(error)
    store.close()
    del lease, store
    sys.exit()
assert os.wait()[1] == 0
assert store.stats()['leased'] == 1 and store.add('child')
store.complete(lease)
store.close()
"""
    exit_code, output, errors = python(code, location)
    assert exit_code == 0 and "forked" in output, errors
    with Store(location) as store:
        assert len(store) == 2 and store.is_drained()


def test_of_many_threads_exactly_one_is_told_new(location):
    urls = [str(n) for n in range(2000)]
    with Store(location) as store, ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(store.add_many, [urls] * 4))
    assert [sum(column) for column in zip(*answers, strict=True)] == [1] * len(urls)


@pytest.mark.parametrize("call", ["add_many", "sync"])
def test_batches_and_syncs_release_the_gil(path, call):
    arguments = [[str(n) for n in range(100_000)]] if call == "add_many" else []
    go, ran = threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: (go.wait(), ran.set()))
    interval = sys.getswitchinterval()
    with Store(path, durability="process") as store:
        # With no forced switches, the other thread runs only if the call lets go of the GIL.
        sys.setswitchinterval(1000)
        try:
            other.start()
            go.set()
            for _ in range(1_000_000):
                getattr(store, call)(*arguments)
                if ran.is_set():
                    break
            assert ran.is_set()
        finally:
            sys.setswitchinterval(interval)
            other.join()


def test_a_fleets_password_is_in_no_message(server):
    with Store(server.address) as store:
        assert server.password not in repr(store)
        with pytest.raises(seenlog.UnsupportedError, match="compact"):
            store.compact()
    with pytest.raises(seenlog.ClosedError) as closed:
        store.add(A)
    with pytest.raises(seenlog.FleetError) as refused:
        Store(server.address.replace(server.password, f"{server.password}x"))
    assert server.password not in f"{closed.value} {refused.value}"
