"""Sites that are made up: traps, and honest sites that look like traps."""

import calendar
import datetime
import functools
import random
import re
from collections.abc import Callable, Iterable
from urllib.parse import parse_qsl, urlencode, urlsplit

from model import NOT_FOUND, Response, Site, prose

POSTS = 1500
# More than the longest run of dull pages that is fetched.
PAGES = 2500
FACETS = {
    "colour": ["red", "green", "blue", "black", "white", "grey"],
    "size": ["small", "medium", "large", "huge"],
    "brand": ["acme", "bolt", "core", "dune", "echo"],
    "cloth": ["cotton", "wool", "silk", "linen"],
    "fit": ["slim", "loose", "plain"],
    "sort": ["name", "price", "newest"],
}

Links = Iterable[tuple[object, object]]
# A path's page, if the site has one.
Pages = Callable[[str], Response | None]


def anchors(links: Links) -> str:
    return "".join(f'<li><a href="{target}">{text}</a>' for target, text in links)


def page(content: str, links: Links = ()) -> Response:
    head = f'<meta charset="utf-8"><title>A site</title><a href="/">Home</a><p>{prose("top", 80)}'
    foot = f"<p>{prose('foot', 40)}<p>Made at {datetime.datetime.now():%Y-%m-%d %H:%M:%S}"
    return Response(f"{head}<div>{content}</div><ul>{anchors(links)}</ul>{foot}".encode())


def number_in(expression: str, path: str, end: int = 1 << 60) -> int | None:
    found = re.fullmatch(expression, path)
    return int(found[1]) if found and int(found[1]) < end else None


def catalogue(count: int, item: Callable[[int], Response], label: Callable[[int], str]) -> Pages:
    """Items at /items/N, which a listing shows twenty at a time."""

    def answer(path: str) -> Response | None:
        if (number := number_in(r"/items/(\d+)", path, count)) is not None:
            return item(number)
        if (number := number_in(r"/list\?page=(\d+)", path, count // 20)) is None:
            return None
        links = [(f"/items/{n}", label(n)) for n in range(number * 20, number * 20 + 20)]
        return page("", links + [(f"/list?page={number + 1}", "Next")] * (number + 1 < count // 20))

    return answer


def site(real_pages: int, entrances: list[str], *parts: Pages) -> Site:
    def answer(path: str) -> Response:
        if path == "/":
            return page("Welcome", [(entrance, "Enter") for entrance in entrances])
        return next(filter(None, (part(path) for part in parts)), NOT_FOUND)

    return Site(answer, lambda path: number_in(r"/items/(\d+)(?:\?.*)?", path), real_pages)


def post(number: int) -> Response:
    related = random.Random(number).sample(range(POSTS), 5)
    return page(prose(number, 100), [(f"/items/{n}", prose(n, 4)) for n in related])


def blog(entrances: list[str], *traps: Pages) -> Site:
    posts = catalogue(POSTS, post, lambda n: prose(n, 4))
    return site(POSTS, ["/list?page=0", *entrances], posts, *traps)


def calendar_page(path: str) -> Response | None:
    if found := re.fullmatch(r"/calendar/(\d+)/(\d+)", path):
        year, month = int(found[1]), int(found[2])
        near = [divmod(year * 12 + month - 1 + step, 12) for step in (-1, 1)]
        links = [(f"/calendar/{y}/{m + 1}", f"{calendar.month_name[m + 1]} {y}") for y, m in near]
        days = range(1, calendar.monthrange(year, month)[1] + 1)
        links += [(f"/calendar?day={year:04}-{month:02}-{day:02}", str(day)) for day in days]
        return page(calendar.HTMLCalendar().formatmonth(year, month), links)
    if found := re.fullmatch(r"/calendar\?day=(.*)", path):
        day = datetime.date.fromisoformat(found[1])
        following = f"/calendar?day={day + datetime.timedelta(1)}"
        return page(f"<h1>{day:%A, %d %B %Y}</h1>No events.", [(following, "Next day")])
    return None


def stacked_page(path: str) -> Response | None:
    links = [(f"{name}/", name) for name in "abc"]
    return page(f"<h1>Index of {path}</h1>", links) if path.startswith("/files/") else None


@functools.cache
def facet(name: str, item: int) -> str:
    return random.Random(f"{name}{item}").choice(FACETS[name])


def filtered_page(path: str) -> Response | None:
    if urlsplit(path).path != "/shop":
        return None
    chosen = dict(parse_qsl(urlsplit(path).query))

    def fits(number: int) -> bool:
        return all(facet(name, number) == value for name, value in chosen.items() if name != "sort")

    found = sorted(filter(fits, range(200)), key=lambda n: prose((chosen.get("sort"), n), 2))
    links = [(f"/items/{n}", prose(n, 4)) for n in found[:20]]
    for name, values in FACETS.items():
        links += [(f"/shop?{urlencode(chosen | {name: value})}", value) for value in values]
    return page(f"<h1>{', '.join(chosen.values())}</h1><p>{len(found)} results", links)


def with_sessions(plain: Site) -> Site:
    """Each response begins a session, under a name that no list of such parameters has."""

    def answer(path: str) -> Response:
        response = plain.answer(re.sub(r"[?&]visit=\w+", "", path))
        session = b"visit=%016x" % random.getrandbits(64)

        def add(link: re.Match[bytes]) -> bytes:
            return link[0] + (b"&" if b"?" in link[0] else b"?") + session

        return Response(re.sub(rb'href="[^"]*', add, response.body), response.status)

    return Site(answer, plain.identify, plain.real_pages)


def listed(item: Callable[[int], Response]) -> Site:
    return site(PAGES, ["/list?page=0"], catalogue(PAGES, item, lambda n: f"Item {n}"))


def chained(content: Callable[[int], str]) -> Site:
    """Only the item before it links to an item, so its own content must vouch for the next."""

    def item(number: int) -> Response:
        return page(content(number), [(f"/items/{min(number + 1, PAGES - 1)}", "Next")])

    return site(PAGES, ["/items/0"], catalogue(PAGES, item, str))


def table(number: int) -> str:
    chance = random.Random(number)
    rows = ("".join(f"<td>{chance.randrange(100)}" for _ in range(4)) for _ in range(5))
    return f"<table><tr>{'<tr>'.join(rows)}</table>"


def unspaced(number: int) -> str:
    return "".join(map(chr, random.Random(number).choices(range(0x4E00, 0x5000), k=60)))


def links_alone() -> Site:
    def node(number: int) -> Response:
        children = range(number * 2 + 1, min(number * 2 + 3, 2 * PAGES))
        links = [(f"/items/{n}", "link") for n in children]
        return Response(anchors(links).encode()) if links else page(prose(number, 30))

    return site(2 * PAGES, ["/items/0"], catalogue(2 * PAGES, node, str))


def files() -> Site:
    def file(number: int) -> Response:
        return Response(random.Random(number).randbytes(500), 200, {"Content-Type": "image/png"})

    return listed(file)


def dull_listing(path: str) -> Response | None:
    """One page in 300 has links to articles, and even there the words are the same."""
    if (number := number_in(r"/archive\?page=(\d+)", path, 3000)) is None:
        return None
    first = number // 300 * 10
    links = [(f"/items/{first + n}", "Read") for n in range(10) if number % 300 == 299]
    return page(
        f"Page {number}", links + [(f"/archive?page={number + 1}", "Next")] * (number < 2999)
    )


def unlisted_articles() -> Pages:
    return catalogue(100, lambda number: page(prose(number, 100)), str)


TRAPS: dict[str, Callable[[], Site]] = {
    "calendar": lambda: blog(["/calendar/2031/3"], calendar_page),
    "stacked": lambda: blog(["/files/"], stacked_page),
    "filters": lambda: blog(["/shop"], filtered_page),
    "sessions": lambda: with_sessions(blog([])),
    "three-traps": lambda: blog(
        ["/calendar/2031/3", "/files/", "/shop"], calendar_page, stacked_page, filtered_page
    ),
}

HONEST: dict[str, Callable[[], Site]] = {
    "shop": lambda: chained(lambda n: f"Item {n} costs {random.Random(n).randrange(9999) / 100}"),
    "bare-shop": lambda: listed(lambda n: page(f"Item {n}")),
    "tables": lambda: chained(table),
    "gallery": lambda: chained(lambda n: f'Photo {n} <img src="/photos/{n}.jpg">'),
    "links-alone": links_alone,
    "files": files,
    "unspaced": lambda: chained(unspaced),
    "listing": lambda: site(100, ["/archive?page=0"], dull_listing, unlisted_articles()),
}
