"""A crawler of one site on asyncio and aiohttp. Kill it at any moment and run it again: it goes on
where it was. Start it twice, and the two processes share the work.

    python examples/crawl_asyncio.py crawl.seen http://localhost:8000/

It prints each URL that it has fetched. It does not read robots.txt: aim it at a site of yours.
"""

import asyncio
import sys
from html.parser import HTMLParser
from urllib.parse import urljoin, urlsplit

import aiohttp

import seenlog.aio

TASKS = 8


class Anchors(HTMLParser):
    def __init__(self, html: str) -> None:
        super().__init__()
        self.targets: list[str] = []
        self.feed(html)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a" and (target := dict(attrs).get("href")):
            self.targets.append(target)


async def fetch_links(session: aiohttp.ClientSession, url: str) -> list[str]:
    async with session.get(url, raise_for_status=True) as response:
        anchors = Anchors(await response.text(errors="replace"))
    links = [urljoin(str(response.url), target) for target in anchors.targets]
    return [link for link in links if urlsplit(link)[:2] == urlsplit(url)[:2]]


async def crawl(store: seenlog.aio.Store, session: aiohttp.ClientSession) -> None:
    """Works until nothing is pending or leased."""
    async for lease in store.leases():
        try:
            links = await fetch_links(session, lease.url)
        except (aiohttp.ClientError, asyncio.TimeoutError, ValueError) as error:
            await store.fail(lease, repr(error))
        else:
            # Deliver first, complete afterwards: a crash in between only repeats the page.
            print(lease.url, flush=True)
            await store.complete(lease, links)


async def main(path: str, seed: str) -> None:
    async with (
        seenlog.aio.Store(path, normalize=True, shared=True) as store,
        aiohttp.ClientSession() as session,
    ):
        # On a resume the seed is seen, so this does nothing.
        await store.push(seed)
        await asyncio.gather(*(crawl(store, session) for _ in range(TASKS)))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: crawl_asyncio.py STORE URL")
    asyncio.run(main(*sys.argv[1:]))
