"""Leases and completes with `durability="sync"`: 1,000 asyncio tasks beside one plain worker."""

import asyncio
import statistics
import tempfile
import time

import seenlog
import seenlog.aio

TASKS = 1000
ROUNDS = 3


def seeds(count: int) -> list[str]:
    return [f"https://host{number % 1000}.example/page/{number}" for number in range(count)]


def one_worker(folder: str, pages: int) -> float:
    with seenlog.Store(folder) as store:
        store.push_many(seeds(pages))
        started = time.perf_counter()
        for lease in store.leases():
            store.complete(lease)
        return store.stats()["done"] / (time.perf_counter() - started)


async def many_tasks(folder: str, pages: int) -> float:
    async def work() -> None:
        async for lease in store.leases():
            await store.complete(lease)

    async with seenlog.aio.Store(folder) as store:
        await store.push_many(seeds(pages))
        started = time.perf_counter()
        await asyncio.gather(*(work() for _ in range(TASKS)))
        return (await store.stats())["done"] / (time.perf_counter() - started)


def main() -> None:
    plain, tasks = [], []
    for _ in range(ROUNDS):
        with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
            plain.append(one_worker(first, 10_000))
            tasks.append(asyncio.run(many_tasks(second, 100_000)))
    plain_rate, tasks_rate = statistics.median(plain), statistics.median(tasks)
    print(f"one worker: {plain_rate:,.0f} pages a second")
    print(f"{TASKS:,} tasks: {tasks_rate:,.0f} pages a second, {tasks_rate / plain_rate:.1f} times")


if __name__ == "__main__":
    main()
