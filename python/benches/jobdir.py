"""Sets seenlog's scheduler beside the stock one with JOBDIR, on the tests' generated site.

For kills, the stock one runs with its default queues and with its SQLite queues.

python/check bench jobdir speed    # an unkilled crawl
python/check bench jobdir kills    # what one kill -9 costs, and twenty
"""

import argparse
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from harness import TIMEOUT_SECONDS, Crawl, Site, generate, wait_until

SCHEDULERS = ("stock", "sqlite", "seenlog")
SQLITE_QUEUES = {
    "SCHEDULER_DISK_QUEUE": "scrapy.squeues.PickleLifoSQLiteQueue",
    "SCHEDULER_START_DISK_QUEUE": "scrapy.squeues.PickleFifoSQLiteQueue",
}


@contextmanager
def fresh_crawl(scheduler: str, pages: int) -> Iterator[tuple[Crawl, set[str]]]:
    with TemporaryDirectory() as folder, Site() as site, Crawl(site, Path(folder)) as crawl:
        site.pages, expected = generate(pages)
        crawl.forks = False  # A user waits for Scrapy to be imported too.
        if scheduler != "seenlog":
            crawl.use_stock_scheduler()
        if scheduler == "sqlite":
            crawl.settings |= SQLITE_QUEUES
        yield crawl, expected


def speed(pages: int, runs: int) -> None:
    seconds: dict[str, list[float]] = {"stock": [], "seenlog": []}
    for _ in range(runs):
        for scheduler in seconds:
            with fresh_crawl(scheduler, pages) as (crawl, expected):
                started = time.perf_counter()
                crawl.run()
                seconds[scheduler].append(time.perf_counter() - started)
                assert set(crawl.items) == expected
    medians = {scheduler: statistics.median(times) for scheduler, times in seconds.items()}
    for scheduler, times in seconds.items():
        print(f"{scheduler:8} {medians[scheduler]:.2f} s ({min(times):.2f} to {max(times):.2f})")
    print(f"seenlog runs at {medians['stock'] / medians['seenlog']:.2f} times stock's speed")


def killed_crawl(scheduler: str, pages: int, moments: list[int]) -> str:
    """Kills the crawl as the site's count of requests passes each moment, then lets it end."""
    with fresh_crawl(scheduler, pages) as (crawl, expected):
        kills = 0
        for moment in moments:
            process = crawl.start()
            wait_until(lambda: len(crawl.site.log) >= moment or process.poll() is not None)  # noqa: B023
            if process.poll() is not None:
                break
            process.kill()
            process.wait()
            kills += 1
        else:
            process = crawl.start()
        code = process.wait(TIMEOUT_SECONDS)
        items = crawl.items
        lost = len(expected - set(items))
        repeats = items.total() - len(items)
        outcome = f"{kills} kills: {lost} of {len(expected)} items lost, {repeats} repeats"
        if scheduler == "seenlog":
            # A page that is out at five kills in a row is parked, and its item waits for a retry.
            outcome += f", {len(crawl.queue('failed'))} pages parked"
        return f"{outcome}, exit {code}"


def kills(pages: int, schedulers: list[str]) -> None:
    plans = [[pages * quarter // 4] for quarter in (1, 2, 3)]
    plans.append([pages * n // 21 for n in range(1, 21)])
    for scheduler in schedulers:
        for moments in plans:
            outcome = killed_crawl(scheduler, pages, moments)
            print(f"{scheduler:8} from request {moments[0]:5}, {outcome}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("speed", "kills"))
    parser.add_argument("--pages", type=int, default=1500)
    parser.add_argument("--runs", type=int, default=7)
    parser.add_argument("--scheduler", choices=SCHEDULERS, help="for kills: only this one")
    arguments = parser.parse_args()
    if arguments.what == "speed":
        speed(arguments.pages, arguments.runs)
    else:
        kills(arguments.pages, [arguments.scheduler] if arguments.scheduler else list(SCHEDULERS))
