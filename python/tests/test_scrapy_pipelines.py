"""A pipeline loses no item to a kill, however late it stores them."""

import json
import os
import sqlite3
from collections import Counter
from contextlib import closing

import pytest
from harness import Page, generate, once, read_items, wait_until

KILLS = int(os.environ.get("SEENLOG_TEST_KILLS", 3))

PROJECT = """
import sqlite3

class ToFile:
    def open_spider(self):
        self.file = open("piped.jsonl", "w")

    def process_item(self, item):
        self.file.write(json.dumps(item) + "\\n")
        return item

    def close_spider(self):
        self.file.close()

class ToDatabase:
    table = "CREATE TABLE IF NOT EXISTS items (name)"

    def open_spider(self):
        self.db = sqlite3.connect("items.db")
        self.db.execute(self.table)

    def process_item(self, item):
        self.db.execute("INSERT INTO items VALUES (?)", [item["name"]])
        return item

    def close_spider(self):
        self.db.commit()

class Unique(ToDatabase):
    table = "CREATE TABLE IF NOT EXISTS items (name UNIQUE)"

    def process_item(self, item):
        with self.db:
            return super().process_item(item)

class Flushing(ToDatabase):
    def seenlog_flush(self):
        self.db.commit()

class FailsToClose(ToDatabase):
    def close_spider(self):
        raise OSError("the database has gone")

class Down(ToDatabase):
    def process_item(self, item):
        raise OSError("the database is down")

class Prefixes:
    def process_item(self, item):
        item["name"] = item["name"].removeprefix("raw ") if item["name"][0] == "r" else "twice"
        return item

class Shop(scrapy.Spider):
    name = "shop"

    def __init__(self, **arguments):
        super().__init__(**arguments)
        self.start_urls = [self.base + path for path in json.loads(self.starts)]

    def parse(self, response):
        if response.url.endswith("/login"):
            form = {"user": "me", "password": "x"}
            yield scrapy.FormRequest(response.url, formdata=form, callback=self.page)
        else:
            yield from self.page(response)

    def page(self, response):
        yield {"name": "raw " + response.json()["name"]}
        links = [link for link in response.json()["links"] if isinstance(link, str)]
        yield from response.follow_all(links, self.page)
"""


def pipelines(*names):
    return json.dumps({f"own_spider.{name}": n for n, name in enumerate(("Prefixes", *names))})


def rows(crawl):
    with closing(sqlite3.connect(crawl.folder / "items.db")) as db:
        return Counter(name for (name,) in db.execute("SELECT name FROM items"))


@pytest.fixture
def project(site, crawl):
    site.pages = {"/0": Page(["/1"]), "/1": Page(["/2"])}
    crawl.use_spider(PROJECT)
    return crawl


def test_a_project_with_a_login_and_a_database_ends_as_if_it_was_never_killed(site, project):
    def serve(session):
        for page in site.pages.values():
            page.cookie, page.refusal = session, "/login?next=/"
        answer = Page(redirect="/0", headers={"Set-Cookie": session})
        site.pages |= {"/login": Page(), "/login user=me&password=x": answer}

    def outcome():
        project.run(*arguments)
        feed = json.loads((project.folder / "items.json").read_text())
        piped = read_items(project.folder / "piped.jsonl")
        return Counter(item["name"] for item in feed), rows(project), piped

    pages = 40 * (KILLS + 1)
    project.starts = ["/login"]
    arguments = ("-O", "items.json", "-s", f"ITEM_PIPELINES={pipelines('ToDatabase', 'ToFile')}")
    site.pages, _ = generate(pages)
    serve("id=0")
    for kill in range(1, KILLS + 1):
        project.kill_when(lambda: len(site.answered) >= 40 * kill, *arguments)  # noqa: B023
        if kill % 2:
            serve(f"id={kill}")
    killed = outcome()

    (project.folder / "items.db").unlink()
    project.settings = {}
    site.pages, _ = generate(pages)
    serve("id=0")
    assert killed == outcome() and killed[0].total() == pages


def test_a_hook_bounds_what_is_sent_again(site, project):
    site.pages = {"/0": Page(["/1"]), "/1": Page(redirect="/2")}
    first, second = site.hold("/1"), site.hold("/2")
    process = project.start_until(
        lambda: site.log and rows(project), ITEM_PIPELINES=pipelines("Flushing")
    )
    first.set()
    wait_until(lambda: "/2" in site.log)
    process.kill()
    process.wait()
    second.set()
    project.run(ITEM_PIPELINES=pipelines("Flushing"))
    assert rows(project) == once("/0", "/2") and not any((project.store / "items").iterdir())


def test_a_row_that_the_database_has_already_is_no_error(project):
    project.kill_at("/2", ITEM_PIPELINES=pipelines("Unique"))
    project.run(ITEM_PIPELINES=pipelines("Unique"))
    assert rows(project) == once("/0", "/1", "/2") and "ERROR" not in project.log


def test_items_are_kept_until_a_run_has_stored_them(project, command):
    project.kill_at("/2", ITEM_PIPELINES=pipelines("ToDatabase"))
    project.run(ITEM_PIPELINES=pipelines("Down"), exit_code=1)
    assert "2 items of a killed run raised" in project.log
    command("retry", project.store)
    project.run(ITEM_PIPELINES=pipelines("FailsToClose"), exit_code=1)
    assert not rows(project)
    project.starts = []
    project.run(ITEM_PIPELINES=pipelines("ToDatabase"))
    assert rows(project) == project.items == once("/0", "/1", "/2")
