"""What a run leaves undone, and whether the next one is a new crawl."""

from scrapy.exceptions import CloseSpider

from seenlog.scrapy._commands import fail_run
from seenlog.scrapy._feeds import Feeds
from seenlog.scrapy._log import logger
from seenlog.scrapy._run import Run

_NAMED_HOSTS = 10


async def end_run(run: Run, feeds: Feeds, is_idle: bool) -> None:
    crawler, store, ask, start_error = run.crawler, run.store, run.ask, run.engine.start_error
    stats = await ask(store.stats)
    hosts = await ask(store.hosts) if stats["held"] else []
    down = [host for host in hosts if host["state"] == "down"]
    # A dead link must not make every later run a resume, but a site that is away is waited for.
    is_waiting = any(host["done"] or not stats["done"] for host in down)
    if is_idle and start_error is None and not is_waiting and await ask(store.is_drained):
        await ask(run.round.finish)
        await feeds.clear_up()

    if start_error is not None and not isinstance(start_error, CloseSpider):
        fail_run(crawler, "start() raised. Mend it, and run the spider again to resume")
    if down:
        named = [f"{host['host']} ({host['last_error']})" for host in down[:_NAMED_HOSTS]]
        more = f" and {len(down) - len(named)} more" * (len(down) > len(named))
        fail_run(
            crawler,
            f"Gave up waiting for {', '.join(named)}{more}. The requests stay pending: run the "
            "spider again to try them, or remove them with `seenlog drop`",
        )
    if held := max(0, stats["held"] - sum(host["pending"] for host in down)):
        logger.warning(
            "%d requests stay pending under a pause, a quota or a rule, or as a trap. `seenlog "
            "hosts STORE`, `seenlog rules STORE` and `seenlog patterns STORE` show which.",
            held,
        )
    if stats["revisits"]:
        logger.info("%d requests wait for a later visit.", stats["revisits"])
    parked = (
        f"{stats['failed']} requests are parked as failed. `seenlog failed STORE` lists them, and "
        "`seenlog retry STORE` puts them back"
    )
    if stats["failed"] > stats["done"] or (
        stats["failed"] and run.stats.get_value("seenlog/failed")
    ):
        fail_run(crawler, parked)
    elif stats["failed"]:
        logger.warning("%s.", parked)
