"""Which endings count against the leases that were out, so that a bad page ends up parked."""

import asyncio
import gc
import signal
import subprocess
import sys
from contextlib import closing, suppress

import pytest
from harness import TIMEOUT_SECONDS, A, B, python, running, wait_until

import seenlog
from seenlog import Push, Store

CRASHES_TO_PARK = 5


@pytest.fixture
def seeded(location):
    with Store(location) as store:
        store.push(A)
    return location


def parked(location):
    with Store(location) as store:
        store.lease()  # A fleet counts a lost lease when the next is asked for.
        return [entry.url for entry in store.failed()]


def fetch(error):
    raise error


def lease_in_a_variable(location, error):
    with Store(location) as store:
        lease = store.lease()
        store.complete(lease, fetch(error))


def lease_freed_by_the_unwinding(location, error):
    with Store(location) as store:
        store.complete(store.lease(), fetch(error))


def lease_in_a_generator(location, error):
    def pages(store):
        while lease := store.lease():
            yield lease.url
            store.complete(lease)

    with Store(location) as store:
        for _ in pages(store):
            fetch(error)


def close_in_a_finally(location, error):
    store = Store(location)
    try:
        store.complete(store.lease(), fetch(error))
    finally:
        store.stats()
        store.close()


def closing_block(location, error):
    with closing(Store(location)) as store:
        lease = store.lease()
        store.complete(lease, fetch(error))


def store_freed_by_the_unwinding(location, error):
    print(opened := Store(location), opened.lease(), opened := None, fetch(error))


PROGRAMS = [
    lease_in_a_variable,
    lease_freed_by_the_unwinding,
    lease_in_a_generator,
    close_in_a_finally,
    closing_block,
    store_freed_by_the_unwinding,
]


def run(program, location, error_class):
    with pytest.raises(error_class):
        program(location, error_class())


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_page_that_always_raises_ends_up_parked(seeded, program):
    for _ in range(CRASHES_TO_PARK):
        run(program, seeded, KeyError)
    assert parked(seeded) == [A]


@pytest.mark.parametrize(
    "stop", [KeyboardInterrupt, SystemExit, GeneratorExit, asyncio.CancelledError]
)
def test_an_exception_that_asks_for_a_stop_is_no_crash(seeded, stop):
    for program in PROGRAMS * CRASHES_TO_PARK:
        run(program, seeded, stop)
    assert parked(seeded) == []


@pytest.mark.parametrize(("member", "expected"), [(KeyError, [A]), (SystemExit, [])])
def test_a_group_is_a_crash_if_any_of_its_exceptions_is(seeded, member, expected):
    if sys.version_info < (3, 11):
        from exceptiongroup import BaseExceptionGroup  # pytest installs it there.
    else:
        from builtins import BaseExceptionGroup

    for _ in range(CRASHES_TO_PARK):
        with pytest.raises(BaseExceptionGroup):
            lease_in_a_variable(seeded, BaseExceptionGroup("", [KeyboardInterrupt(), member()]))
    assert parked(seeded) == expected


def test_an_exception_that_the_program_survives_is_no_crash(seeded):
    for _ in range(CRASHES_TO_PARK):
        with Store(seeded) as store:
            try:
                store.complete(store.lease(), fetch(KeyError()))
            except KeyError:
                assert store.lease().url == A
    assert parked(seeded) == []


def test_a_released_lease_takes_no_blame(seeded):
    for _ in range(CRASHES_TO_PARK):
        with suppress(KeyError), Store(seeded) as store:
            store.release(store.lease())
            raise KeyError
    assert parked(seeded) == []


def test_a_freed_lease_goes_back_while_its_store_is_idle(seeded):
    def leased():
        with Store(seeded, read_only=True) as reader:
            return reader.stats()["leased"]

    with Store(seeded) as store:
        lease = store.lease()
        assert leased() == 1
        del lease
        gc.collect()
        wait_until(lambda: leased() == 0)


SCRIPTS = {
    "globals": "store = Store(where); lease = store.lease(); raise {}",
    "locals": "def main():\n store = Store(where); lease = store.lease(); raise {}\nmain()",
    "atexit": "store = Store(where); atexit.register(store.close); held = store.lease(); raise {}",
}


@pytest.mark.parametrize("script", SCRIPTS)
@pytest.mark.parametrize(("error", "expected"), [("KeyError", [A]), ("KeyboardInterrupt", [])])
def test_an_uncaught_exception_needs_no_with(seeded, script, error, expected):
    code = "import atexit; from seenlog import Store; where = sys.argv[1]\n"
    for _ in range(CRASHES_TO_PARK):
        _, _, errors = python(code + SCRIPTS[script].format(error), seeded)
        # The last crash parks the page, and the log may say so before Python ends.
        assert [line for line in errors.splitlines() if "is parked as" not in line][-1] == error
    assert parked(seeded) == expected


SLOW_PROGRAMS = {
    "main": "work()",
    "thread": "threading.Thread(target=work).start()",
    "busy": "work(lambda: [store.stats() for _ in iter(int, 1)])",
}


def stop_slow(location, script, stop=signal.SIGTERM):
    """Signals a program in the middle of a page. Returns its exit code, output and errors."""
    code = f"""
import threading, time
signal.signal(signal.SIGHUP, signal.SIG_DFL)
def dawdle():
    # In steps, so that a handler runs even if its signal did not break a sleep.
    for _ in range({TIMEOUT_SECONDS} * 10):
        time.sleep(0.1)
def work(fetch=dawdle, prepare=lambda: None):
    global store
    store = seenlog.Store(sys.argv[1], shared=True)
    lease = store.lease()
    prepare()
    print(lease.url, flush=True)
    fetch()
{script}
"""
    with running(code, location) as program:
        assert program.stdout.readline() == A + "\n"
        program.send_signal(stop)
        return program.wait(TIMEOUT_SECONDS), program.stdout.read(), program.stderr.read()


@pytest.mark.parametrize("script", SLOW_PROGRAMS)
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_that_asks_for_a_stop_is_no_crash(seeded, script, stop):
    for _ in range(CRASHES_TO_PARK):
        assert stop_slow(seeded, SLOW_PROGRAMS[script], stop) == (-stop, "", "")
    assert parked(seeded) == []


def test_sigterm_is_no_crash_for_a_client(path):
    with Store(path) as writer:
        writer.push(A)
        for _ in range(CRASHES_TO_PARK):
            stop_slow(path, "work()")
            wait_until(lambda: writer.stats()["leased"] == 0)
        assert list(writer.failed()) == []


@pytest.mark.parametrize("script", ["handle(); work()", "work(prepare=handle)"])
def test_the_programs_own_handler_for_sigterm_decides(seeded, script):
    handle = "handle = lambda: signal.signal(signal.SIGTERM, lambda *_: sys.exit(len(store) + 6))"
    assert stop_slow(seeded, f"{handle}\n{script}")[0] == 7


def test_sigterm_ends_a_forked_child_and_not_its_parent(seeded):
    script = """
def fetch():
    if (child := os.fork()) == 0:
        os.kill(os.getpid(), signal.SIGTERM)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), store.stats()["leased"])
work(fetch)
"""
    assert stop_slow(seeded, script, stop=0)[1] == f"{-signal.SIGTERM} 1\n"


def test_a_typo_at_the_interactive_prompt_is_no_crash(seeded):
    lines = f"import seenlog\nstore = seenlog.Store({str(seeded)!r})\nlease = store.lease()\ntypo\n"
    for _ in range(CRASHES_TO_PARK):
        result = subprocess.run([sys.executable, "-i"], input=lines, text=True, capture_output=True)
        assert "NameError" in result.stderr
    assert parked(seeded) == []


@pytest.mark.parametrize("handler", [None, "fail", "park", "release"])
def test_a_link_past_the_limit_spends_one_attempt(seeded, handler):
    links = [B, Push(B, payload=bytes(65 << 20))]
    with Store(seeded, backoff=0, max_attempts=3) as store:
        for attempts in range(3):
            lease = store.lease(wait=TIMEOUT_SECONDS)
            assert lease.attempts == attempts
            with pytest.raises(seenlog.TooLargeError):
                store.complete(lease, links)
            if handler:
                assert not getattr(store, handler)(lease)
        with pytest.raises(seenlog.InvalidError, match="by a call that raised"):
            store.complete(lease)
        [entry] = store.failed()
        assert entry.url == A and "over the limit" in entry.reason and B not in store
