import math
import os
import signal
import threading

import pytest
from harness import TIMEOUT_SECONDS, running, wait_until

import seenlog


def test_the_command_steers_a_python_writer_and_wakes_it(path, command):
    with seenlog.Store(path) as store:
        store.push("http://a/")
        held = store.lease()
        threading.Timer(0.05, command, ("push", path), {"input": "http://b/\n"}).start()
        assert store.lease(wait=math.inf).url == "http://b/"
        command("host", path, "a", "--quota", "5")
        assert store.host(held.url)["quota"] == 5


def test_a_client_carries_on_when_its_writer_ends(path):
    writer = seenlog.Store(path)
    with pytest.raises(seenlog.LockedError, match="shared"):
        seenlog.Store(path)
    with seenlog.Store(path, shared=True) as client:
        client.push_many(["a", "b"])
        lease = client.lease()
        client.compact()
        writer.close()
        assert client.complete(lease, ["b", "c"]) == [False, True]
        assert [entry.url for entry in client.pending()] == ["b", "c"]


def test_a_writer_that_does_not_listen_cannot_be_shared(path):
    with seenlog.Store(path, listen=False), pytest.raises(seenlog.LockedError, match="socket"):
        seenlog.Store(path, shared=True)


FORKING = """
store = seenlog.Store(sys.argv[1], shared=True)
output = seenlog.OutputFile(store, sys.argv[2])
store.push_many(["parent's", "child's"])
lease = store.lease()
if os.fork() == 0:
    own = seenlog.Store(sys.argv[1], shared=True)
    held = own.lease()
    print("ready", flush=True)
    input()
    own.complete(held)
input() if "own" in globals() else os.wait()
"""


@pytest.mark.parametrize("is_writer", [True, False])
def test_a_forked_child_keeps_nothing_of_a_parent_that_is_killed(path, tmp_path, is_writer):
    writer = None if is_writer else seenlog.Store(path)
    with running(FORKING, path, tmp_path / "out") as parent:
        assert parent.stdout.readline() == "ready\n"
        parent.kill()
        parent.wait()
        with seenlog.Store(path, shared=True) as store, seenlog.OutputFile(store, tmp_path / "out"):
            lease = store.lease(wait=TIMEOUT_SECONDS)
            assert lease.url == "parent's"
            store.complete(lease)
            print(file=parent.stdin, flush=True)
            wait_until(lambda: store.stats()["done"] == 2)
    del writer


# Another thread takes the client's one connection first.
CROWD = """
import threading, time
threading.Thread(target=store.stats, daemon=True).start()
time.sleep(0.5)
"""


@pytest.mark.parametrize(
    ("stop", "before"), [(signal.SIGTERM, ""), (signal.SIGINT, ""), (signal.SIGINT, CROWD)]
)
def test_a_client_of_a_stopped_writer_says_so_and_can_be_ended(path, stop, before):
    opening = "store = seenlog.Store(sys.argv[1], shared=True); print(flush=True); input()"
    with running(opening, path) as writer:
        writer.stdout.readline()
        with running(f"{opening}\n{before}\nstore.push('a')", path) as client:
            client.stdout.readline()
            writer.send_signal(signal.SIGSTOP)
            os.waitpid(writer.pid, os.WUNTRACED)
            print(file=client.stdin, flush=True)
            assert f"(process {writer.pid})" in client.stderr.readline()
            client.send_signal(stop)
            assert client.wait(TIMEOUT_SECONDS) == -stop
