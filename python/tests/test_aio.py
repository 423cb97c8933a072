import asyncio
import contextlib
import functools
import math
import os
import queue
import signal
import threading
from pathlib import Path

import pytest
from harness import ROOT, Page, python, wait_until

import seenlog
from seenlog import aio


def in_a_loop(test):
    @functools.wraps(test)
    def run(*arguments, **fixtures):
        asyncio.run(asyncio.wait_for(test(*arguments, **fixtures), 120))

    return run


@pytest.fixture(params=["writer", "client", "fleet"])
def place(request, path):
    """Opens an async store on each kind of back end."""
    if request.param == "fleet":
        yield functools.partial(aio.Store, request.getfixturevalue("server").address)
    elif request.param == "writer":
        yield functools.partial(aio.Store, path)
    else:
        with seenlog.Store(path):
            yield functools.partial(aio.Store, path, shared=True)


async def counts(store):
    stats = await store.stats()
    return stats["done"], stats["pending"], stats["leased"]


async def cancel(call, moment):
    task = asyncio.ensure_future(call)
    await asyncio.sleep(moment)
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)


def test_it_has_every_call_of_the_store():
    def calls(kind):
        return {name for name in dir(kind) if not name.startswith("_")}

    assert calls(aio.Store) == calls(seenlog.Store) | {"contains"}


@in_a_loop
async def test_each_call_does_what_the_stores_does(place):
    async with place(max_attempts=1) as store:
        assert [await store.add("a"), await store.add("a")] == [True, False]
        assert await store.add_many(["a", "b"]) == [False, True]
        assert await store.forget("a") and await store.forget_many(["a", "b"]) == [False, True]
        assert not await store.contains("a") and await store.contains_many(["b"]) == [False]

        await store.change_rules(add=[("block", "*/trap")])
        assert await store.refusing_rule("http://a/trap") == ("block", "*/trap")
        assert await store.push("http://first/", priority=1, payload=b"p")
        assert await store.push_many(f"http://{host}/" for host in "abcde") == [True] * 5
        leases = {}
        while lease := await store.lease():
            leases[lease.group] = lease
        assert leases["first"].payload == b"p" and await store.renew(leases["first"])
        done = store.complete(leases["first"], ["http://a/trap"], revisit=600, values={"v": b"1"})
        assert await done == [False] and await store.rules() == {("block", "*/trap"): 1}
        assert await store.fail(leases["a"], "no") and await store.park(leases["b"], "never")
        assert await store.defer(leases["c"], 600) and await store.throttle(leases["d"], 600)
        await store.release(leases["e"])

        assert {entry.reason async for entry in store.failed()} == {"no", "never"}
        assert {entry.group async for entry in store.pending()} == set("cde")
        assert [entry.group async for entry in store.revisits()] == ["first"]
        assert await store.retry_failed("http://a/") == 1 and not await store.is_drained()
        assert (await store.host("d"))["state"] == "resting"
        assert (await store.set_host("e", quota=7))["quota"] == 7
        assert len([host async for host in store.hosts()]) == 6
        await store.set_value("w", b"2")
        await store.remove_value("v")
        assert await store.values() == {"w": b"2"} and await store.value("v") is None
        await store.sync()


@in_a_loop
async def test_a_thousand_waiting_tasks_crawl_a_chain_on_a_few_threads(place):
    async def crawl():
        while lease := await store.lease(wait=math.inf):
            threads.add(threading.active_count())
            await store.complete(lease, [str((int(lease.url) + 1) % 200)])

    threads = {threading.active_count()}
    async with place() as store:
        await store.push("0")
        await asyncio.gather(*(crawl() for _ in range(1000)))
        assert await counts(store) == (200, 0, 0)
    assert max(threads) - min(threads) < 10


@in_a_loop
async def test_cancelled_calls_strand_nothing_and_happen_wholly_or_not_at_all(place):
    async with place() as store:
        await store.push_many(f"http://{number}/" for number in range(60))
        for turn in range(60):
            await cancel(store.lease(wait=math.inf), turn / 50_000)
            await cancel(store.lease_many(3), turn / 50_000)
        leases = []
        while len(leases) < 60:
            leases += await store.lease_many(60, wait=math.inf)

        for turn, lease in enumerate(leases):
            completion = store.complete(lease, [f"link {turn}"], values={str(turn): b""})
            if turn % 2:
                await cancel(completion, turn / 50_000)
            else:
                completion.close()
    async with place() as store:
        assert await counts(store) == (30, 60, 0) and len(await store.values()) == 30


@in_a_loop
async def test_a_dropped_lease_comes_back_while_the_thread_that_took_it_sleeps(path):
    async with aio.Store(path) as store:
        await store.push("a")
        lease = await store.lease()
        await asyncio.sleep(0.1)
        del lease
        assert (await store.lease(wait=30)).url == "a"


@in_a_loop
async def test_no_call_and_no_dropped_lease_waits_for_a_server_that_hangs(server):
    async with aio.Store(server.address) as store:
        await store.push_many(["a", "b", "c"])
        leases = await store.lease_many(3, wait=1)
        os.kill(server.process.pid, signal.SIGSTOP)
        try:
            leases.pop()
            calls = [store.complete(leases.pop()), store.lease(), store.add("d"), store.stats()]
            calls = asyncio.gather(*calls)
            await asyncio.sleep(0.1)
            # By now a thread is giving the first one back, and hangs.
            leases.pop()
            await asyncio.sleep(0.1)
            assert not calls.done()
        finally:
            os.kill(server.process.pid, signal.SIGCONT)
        await calls
        assert (await counts(store))[0] == 1


def break_syncs(file):
    """Puts the null device in the place of an open file: it takes writes, and refuses a sync."""
    with Path(os.devnull).open("r+b") as null:
        for number in map(int, (it.name for it in Path("/dev/fd").iterdir())):
            with contextlib.suppress(OSError):
                if os.path.samestat(os.fstat(number), file.stat()):
                    os.dup2(null.fileno(), number)


@pytest.mark.parametrize(
    ("call", "keys", "answers"),
    [("add", "new", [True]), ("push", "new", [True]), ("add_many", ["1", "new"], [False, True])],
)
@in_a_loop
async def test_a_change_waits_for_its_sync_and_gets_its_failure(path, call, keys, answers):
    store = await aio.Store(path)
    assert await asyncio.gather(*map(store.add, map(str, range(500)))) == [True] * 500
    break_syncs(max(path.glob("*journal*")))
    with pytest.raises(seenlog.StorageError, match="sync") as raised:
        await getattr(store, call)(keys)
    assert raised.value.answers == answers
    with pytest.raises(seenlog.StorageError):
        await store.close()


@in_a_loop
async def test_an_error_reaches_its_own_task_alone(path):
    with pytest.raises(seenlog.NotFoundError):
        await aio.Store(path, create=False)
    store = aio.Store(path)
    with pytest.raises(seenlog.ClosedError, match="async with"):
        await store.add("a")
    await store
    calls = [store.push("a"), store.push("b", payload=bytes(65 << 20)), store.add(7)]
    calls += [store.lease(wait=math.nan), store.lease_many(0)]
    pushed, *errors = await asyncio.gather(*calls, return_exceptions=True)
    expected = [seenlog.TooLargeError, TypeError, seenlog.InvalidError, seenlog.InvalidError]
    assert pushed is True and [type(error) for error in errors] == expected

    lease = await store.lease()
    assert await store.lease(wait=0.01) is None
    waiting = asyncio.ensure_future(store.lease(wait=math.inf))
    await asyncio.sleep(0.01)
    await store.close()
    await store.close()
    for call in (waiting, store.complete(lease)):
        with pytest.raises(seenlog.ClosedError):
            await call


@in_a_loop
async def test_a_store_whose_opening_is_cancelled_is_closed_off_the_loop(monkeypatch):
    class SlowStore:
        @classmethod
        def _open_async(cls, *arguments):
            has_begun.set()
            may_open.wait()
            return cls()

        def close(self):
            closers.put(threading.current_thread())

    has_begun, may_open, closers = threading.Event(), threading.Event(), queue.Queue()
    monkeypatch.setattr(aio._store, "Inner", SlowStore)
    opening = asyncio.ensure_future(aio.Store("unused").__aenter__())
    await asyncio.to_thread(has_begun.wait)
    await cancel(opening, 0)
    may_open.set()
    assert closers.get(timeout=60) is not threading.current_thread()


@in_a_loop
async def test_a_page_that_always_raises_is_parked(path):
    async def crawl():
        async with aio.Store(path) as store:
            await store.push("poison")
            while lease := await store.lease(wait=math.inf):
                raise KeyError(lease.url)
            return (await store.stats())["failed"]

    outcomes = [(await asyncio.gather(crawl(), return_exceptions=True))[0] for _ in range(6)]
    assert [type(outcome) for outcome in outcomes[:5]] == [KeyError] * 5 and outcomes[5] == 1


@in_a_loop
async def test_output_has_each_done_pages_lines_once(place, tmp_path):
    async def crawl():
        async for lease in store.leases():
            links = [str((int(lease.url) + step) % 40) for step in (1, 2)]
            assert await output.complete(lease, lease.url + "\n", links)

    items = tmp_path / "items.txt"
    async with place() as store, aio.OutputFile(store, items) as output:
        await store.push("0")
        await asyncio.gather(*(crawl() for _ in range(8)))
    assert sorted(map(int, items.read_text().split())) == list(range(40))
    await output.close()


@in_a_loop
async def test_a_loop_follows_and_its_blocks_end_their_leases(place):
    async with place(max_attempts=1) as store:
        await store.push("bad")
        await store.push("later", after=1.2)
        leases = store.leases(follow=True)
        with pytest.raises(KeyError):
            async with await anext(leases):
                raise KeyError("title")
        assert [entry.reason async for entry in store.failed()] == ["KeyError('title')"]
        lease = await anext(leases)
        with pytest.raises(TypeError, match="async with"), lease:
            pass
        async with lease:
            assert lease.url == "later"
        assert await counts(store) == (1, 0, 0)


def test_sigterm_releases_the_leases_of_an_async_store(path):
    code = """
import asyncio, seenlog.aio
async def main():
    async with seenlog.aio.Store(sys.argv[1]) as store:
        await store.push("a")
        lease = await store.lease()
        asyncio.get_running_loop().call_later(0.05, os.kill, os.getpid(), signal.SIGTERM)
        await store.lease(wait=60)
asyncio.run(main())
"""
    # Five crashes would park the page.
    for _ in range(6):
        assert python(code, path) == (-signal.SIGTERM, "", "")
    with seenlog.Store(path) as store:
        assert store.lease().url == "a"


def test_the_example_loses_no_page_to_ten_kills(site, crawl):
    for n in range(600):
        site.pages[f"/{n}"] = Page(body="".join(f'<a href="{(2 * n + k) % 600}">' for k in (1, 2)))
    arguments = (ROOT / "examples/crawl_asyncio.py", crawl.store, f"{site.base}/0")
    for moment in range(50, 501, 50):
        crawler = crawl.start_python(*arguments)
        wait_until(lambda: len(site.log) >= moment)  # noqa: B023
        crawler.kill()
        crawl.finish(crawler, exit_code=-signal.SIGKILL)
    crawl.python(*arguments)
    assert set(site.log) == set(site.pages) and len(site.log) <= 600 + 10 * 8
