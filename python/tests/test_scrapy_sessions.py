"""A resume brings back the whole spider: its cookies, its login and its state."""

import signal
import zlib

import pytest
from harness import Page, once

PAGES = [f"/private/{n}" for n in range(10)]
LOGIN = {"url": "/login", "method": "POST", "body": "user=me"}
FIRST = {"seenlog_first": True}


@pytest.fixture
def login(site, crawl):
    """Serves ten pages behind a login, and returns a function that kills the crawl part-way."""
    site.pages = {name: Page(cookie="id=1") for name in PAGES}
    gate = site.hold(*PAGES[:-3])
    site.pages["/login user=me"] = Page(PAGES, headers={"Set-Cookie": "id=1"})
    crawl.starts = [LOGIN]

    def kill_after_three():
        crawl.kill_when(lambda: crawl.items.total() == 4 and len(crawl.queue("pending")) == 7)
        gate.set()

    return kill_after_three


def expire_session(site, **changes):
    for name in PAGES:
        site.pages[name] = Page(cookie="id=2", **changes)


def test_a_session_outlives_a_kill_and_ends_with_its_crawl(site, crawl, login):
    login()
    crawl.run()
    assert crawl.items == once("/login user=me", *PAGES) and site.hits["/login user=me"] == 1
    crawl.starts = PAGES[:1]
    assert crawl.fetches() == [PAGES[0], "/login user=me", PAGES[0]]


@pytest.mark.parametrize(
    ("refusal", "reason"), [(None, "HTTP status 403"), ("/login?next=here", "to the login page")]
)
def test_pages_that_a_new_login_does_not_open_wait_for_the_next_run(
    site, crawl, login, refusal, reason
):
    login()
    expire_session(site, refusal=refusal)
    assert crawl.run(exit_code=1)["seenlog/failed"] == 7
    assert crawl.queue("failed") == PAGES[:7] and reason in crawl.log
    assert site.hits["/login user=me"] == 2
    site.pages["/login user=me"].headers = {"Set-Cookie": "id=2"}
    crawl.run()
    assert {name: crawl.items[name] for name in PAGES} == once(*PAGES)


USUAL_LOGIN = """
class Member(spider.Plain, scrapy.Spider):
    async def start(self):
        yield scrapy.Request(self.base + "/", dont_filter=True)

    def parse(self, response):
        yield scrapy.FormRequest(self.base + "/enter", formdata={"clave": "x"}, callback=self.page)

    def page(self, response):
        yield {"name": response.json()["name"]}
        yield from response.follow_all(response.json()["links"], self.page)
"""


def serve_members(site, session, links):
    form = '<form><input type="password" name="clave"></form>'
    site.pages |= {name: Page(cookie=session, refusal="/door?to=1") for name in links}
    site.pages |= {
        "/": Page(redirect="/door"),
        "/door": Page(body=form),
        "/enter clave=x": Page(redirect="/home", headers={"Set-Cookie": session}),
        "/home": Page(links, cookie=session, refusal="/door"),
    }


@pytest.mark.parametrize("settings", [{"HTTPCACHE_ENABLED": True}, {"SEENLOG_SHARED": True}])
def test_the_usual_login_is_repeated_when_the_session_ends(site, crawl, settings):
    crawl.use_spider(USUAL_LOGIN)
    serve_members(site, "id=1", PAGES)
    gate = site.hold(PAGES[5])
    process = crawl.start_until(lambda: PAGES[5] in site.log, CONCURRENT_REQUESTS=1, **settings)
    serve_members(site, "id=2", PAGES)
    gate.set()
    crawl.finish(process)
    assert crawl.items == once("/home", *PAGES) and site.hits["/enter clave=x"] == 2


def test_a_later_crawl_logs_in_and_a_page_that_is_always_refused_is_parked(site, crawl):
    crawl.use_spider(USUAL_LOGIN)
    serve_members(site, "id=1", PAGES[:5])
    crawl.run()
    serve_members(site, "id=2", [*PAGES, "/admin"])
    site.pages["/admin"].cookie = "never"
    crawl.run(exit_code=1)
    assert crawl.items == once(*PAGES) | {"/home": 2} and crawl.queue("failed") == ["/admin"]
    assert site.hits["/enter clave=x"] <= 4


def test_a_refusal_that_the_spider_handles_is_done(site, crawl):
    site.pages = {"/0": Page(cookie="none")}
    crawl.starts = [{"url": "/0", "meta": {"handle_httpstatus_list": [403]}}]
    crawl.run()
    assert crawl.items == once("/0") and crawl.queue("failed") == []


def test_a_marked_login_of_two_steps_runs_before_all_else_at_each_start(site, crawl, login):
    site.pages["/form"] = Page([LOGIN | {"meta": FIRST}])
    site.pages["/login user=me"].links = [{"url": "/home", "dont_filter": True}]
    site.pages["/home"] = Page(PAGES)
    crawl.starts = [{"url": "/form", "meta": FIRST}]
    # Once all have come, no request of this run can pass for one of the next.
    crawl.kill_when(lambda: "/home" in crawl.items and set(PAGES) <= set(site.log))
    expire_session(site)
    site.pages["/login user=me"].headers = {"Set-Cookie": "id=2"}
    assert crawl.fetches()[:2] == ["/form", "/login user=me"] and crawl.queue("failed") == []
    assert crawl.items == once("/form", "/login user=me", "/home", *PAGES)


def test_a_page_that_is_redirected_to_the_login_is_parked(site, crawl):
    site.pages = {"/0": Page(cookie="none", refusal="/form?next=0")}
    crawl.starts = [{"url": "/form", "meta": FIRST}, "/0"]
    crawl.run(exit_code=1)
    assert crawl.queue("failed") == ["/0"] and "redirected to the login page" in crawl.log


def test_a_redirect_back_to_the_same_url_is_followed_within_the_limit(site, crawl):
    site.pages = {
        "/0": Page(["/self", "/round", "/endless"]),
        "/self": Page(cookie="a=1", refusal="/self", headers={"Set-Cookie": "a=1"}),
        "/round": Page(cookie="b=1", refusal="/consent"),
        "/consent": Page(redirect="/round", headers={"Set-Cookie": "b=1"}),
        "/endless": Page(redirect="/endless"),
    }
    crawl.run(REDIRECT_MAX_TIMES=4)
    assert crawl.items == once("/0", "/self", "/round") and site.hits["/endless"] == 5


STATEFUL = """
class Counting(spider.Plain, scrapy.Spider):
    def parse(self, response):
        page = response.json()
        if page["act"] and self.fault:
            os.kill(os.getpid(), signal.SIGKILL)
        self.state.setdefault("padding", os.urandom(int(self.settings["PADDING"])))
        self.state["names"] = self.state.get("names", "") + page["name"]
        yield {"name": self.state["names"]}
        yield from response.follow_all(page["links"])
"""


@pytest.mark.parametrize("settings", [{"PADDING": 0}, {"PADDING": 100_000, "JOBDIR": "job"}])
def test_the_spiders_state_outlives_a_kill(site, crawl, settings):
    crawl.use_spider(STATEFUL)
    site.pages = {"/0": Page(["/1"]), "/1": Page(["/2"]), "/2": Page(act="dies")}
    gate = site.hold("/2")

    def is_saved():
        if crawl.items.total() < 2:
            return False
        with crawl.reader() as store:
            return b"/0/1" in zlib.decompress(store.value("scrapy.state.own"))

    crawl.kill_when(lambda: is_saved() and crawl.queue("pending") == ["/2"], **settings)
    gate.set()
    crawl.run(fault="on", exit_code=-signal.SIGKILL, **settings)
    crawl.run(**settings)
    assert crawl.items == once("/0", "/0/1", "/0/1/2")


def test_a_second_spider_is_refused_unless_they_mean_to_share(site, crawl):
    site.pages = {"/0": Page(["/1"]), "/1": Page(act="closes")}
    crawl.run(fault="on")
    crawl.run("-a", "name=other", exit_code=1)
    assert "belongs to the spider 'site'" in crawl.log and "%(name)s" in crawl.log
    assert crawl.queue("pending") == ["/1"]
    crawl.run("-a", "name=other", SEENLOG_SPIDERS_SHARE=True)
    assert crawl.queue("pending") == []


def test_a_list_that_is_handed_down_a_chain_is_whole_after_a_kill(site, crawl):
    crawl.use_spider("""
class Gathering(spider.Plain, scrapy.Spider):
    def parse(self, response, names=()):
        names = [*names, response.json()["name"]]
        if links := response.json()["links"]:
            yield response.follow(links[0], cb_kwargs={"names": names})
        else:
            yield {"name": "".join(names)}
""")
    site.pages = {"/0": Page(["/1"]), "/1": Page(["/2"])}
    crawl.kill_at("/1")
    crawl.run()
    assert crawl.items == once("/0/1/2")
