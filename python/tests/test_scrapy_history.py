"""What a spider tells the store of its pages: results, refusals and text."""

import json

import pytest
from harness import Page, once

from seenlog import Store

SPIDER = """
class Own(scrapy.Spider):
    name = "own"
    allowed_domains = ["127.0.0.1"]

    async def start(self):
        yield scrapy.Request(self.base + "/0", dont_filter=True)

    def parse(self, response):
        yield {"name": response.url.removeprefix(self.base)}
        yield from response.follow_all(css="a")
        if self.fault and "/post/1" in response.url:
            raise KeyError("price")
"""


def html(text, *links):
    return Page(body=f"<p>{text}</p>" + "".join(f'<a href="{it}">next</a>' for it in links))


@pytest.mark.parametrize("patterns", [False, True])
def test_the_history_has_each_result_and_each_refusal(site, crawl, command, patterns):
    away = site.base.replace("127.0.0.1", "localhost") + "/away"
    site.pages = {
        "/robots.txt": Page(body="User-agent: *\nDisallow: /private"),
        "/0": html("Home", "/old", "/gone", "/private", away),
        "/old": Page(redirect="/1"),
        "/gone": Page(statuses=[404]),
        "/1": html("One", "/deep"),
        "/deep": html("Deep"),
    }
    crawl.use_spider(SPIDER)
    crawl.run(DEPTH_LIMIT=1, ROBOTSTXT_OBEY=True, SEENLOG_PATTERNS=patterns)
    with Store(crawl.store) as store:

        def told(path):
            status = store.status(path if path == away else site.base + path)
            via = status["via"] and status["via"].removeprefix(site.base)
            return status["state"], via, status["reason"] or json.loads(status["result"])

        size = len(site.pages["/0"].body)
        assert told("/0") == ("done", None, {"status": 200, "type": "text/html", "size": size})
        assert told("/old") == ("done", "/0", {"status": 302, "location": f"{site.base}/1"})
        assert told("/gone")[2]["status"] == 404
        assert told("/private")[2] == {"status": None, "skipped": "Forbidden by robots.txt"}
        assert told(away) == ("refused", "/0", "offsite")
        assert told("/deep") == ("refused", "/1", "depth")
        assert store.status(f"{site.base}/unmet")["state"] == "new"
        assert store.push_again("refused", matches=lambda link: link["reason"] == "depth") == 1

    explained = command("explain", crawl.store, f"{site.base}/deep")
    chain = [line.split()[1].removeprefix(site.base) for line in explained if line[:3] == "via"]
    assert chain == ["/1", "/old", "/0"]
    assert json.loads(*command("explain", crawl.store, away, "--json"))["reason"] == "offsite"
    assert crawl.fetches() == ["/deep"] and crawl.items == once("/0", "/1", "/deep")


def test_a_lifted_rule_brings_back_the_requests_that_it_refused(site, crawl, command):
    site.pages = {"/0": Page(["/1"], act="closes"), "/1": Page(["/trap"])}
    crawl.run(fault="on")
    command("rules", crawl.store, "--block", "*/trap")
    assert "/trap" not in crawl.fetches()
    with Store(crawl.store) as store:
        store.change_rules(remove=[("block", "*/trap")])
    assert crawl.fetches() == ["/trap"] and crawl.items == once("/0", "/1", "/trap")


class Calendar(dict):
    def get(self, name, default=None):
        if not name.startswith("/calendar/"):
            return super().get(name, default)
        month = int(name.rpartition("/")[2])
        return html("Nothing is planned for this month", f"/calendar/{month + 1}")


def test_under_one_setting_a_trap_ends_and_every_real_page_is_fetched(site, crawl):
    posts = [f"/post/{number}" for number in range(6)]
    site.pages = Calendar({"/0": html("Home", "/calendar/1", posts[0])})
    for number, post in enumerate(posts):
        words = "some words of its own".replace(" ", f" {'abcdef'[number]}")
        site.pages[post] = html(words, *posts[number + 1 : number + 2])
    crawl.use_spider(SPIDER)
    # A page that fails has its links followed all the same.
    crawl.run(SEENLOG_PATTERNS=True, CLOSESPIDER_PAGECOUNT=3000, fault="on", exit_code=1)
    assert len(site.log) < 2000 and set(posts) <= set(site.log)
    assert "seenlog patterns" in crawl.log
    with Store(crawl.store) as store:
        (trap,) = (pattern for pattern in store.patterns() if pattern["held"])
    assert trap["name"].endswith("/calendar/#")
