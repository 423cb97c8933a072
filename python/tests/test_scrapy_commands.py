"""Which of Scrapy's commands use the store, and which store each spider uses."""

import pytest
from harness import Crawl, Page, wait_until

from seenlog import Store

SCHEDULER = "SCHEDULER = 'seenlog.scrapy.Scheduler'"
FILTER_ALONE = "DUPEFILTER_CLASS = 'seenlog.scrapy.DupeFilter'"

SETTINGS = """
SPIDER_MODULES = ["shop"]
COMMANDS_MODULE = "commands"
TELNETCONSOLE_ENABLED = REMOTE_CONTROL_ENABLED = COOKIES_ENABLED = False
"""

SPIDER = '''
import scrapy

class Shop(scrapy.Spider):
    name = "shop"
    start_urls = ["BASE/0"]

    def parse(self, response):
        """
        @url BASE/try
        @returns items 1 1
        """
        page = response.json()
        if page["act"] == "pauses":
            raise scrapy.exceptions.CloseSpider("paused")
        yield {"name": page["name"]}
        yield from response.follow_all(page["links"])
'''

CUSTOM_COMMAND = """
from scrapy.commands import ScrapyCommand

class Command(ScrapyCommand):
    def short_desc(self):
        return "Crawls"

    def run(self, args, opts):
        self.crawler_process.crawl("shop")
        self.crawler_process.start()
"""

SCRIPT = """
import scrapy.commands.check, scrapy.commands.shell
from scrapy.crawler import CrawlerProcess
from scrapy.utils.project import get_project_settings

process = CrawlerProcess(get_project_settings())
process.crawl("shop")
process.start()
"""

# The benchmark's own server would listen on every interface.
BENCH = """
import contextlib, sys, scrapy.cmdline
from scrapy.commands import bench

bench._BenchServer, bench._BenchSpider.baseurl = contextlib.nullcontext, sys.argv[1]
scrapy.cmdline.execute(["scrapy", "bench"])
"""

# The arguments, what the command must print, and the pages that it must fetch.
TRIALS = {
    "check": (["shop"], "Ran 1 contract", ["/try"]),
    "parse": (["BASE/try", "--spider=shop", "--depth=2"], "{'name': '/0'}", ["/try", "/0"]),
    "fetch": (["BASE/try", "--spider=shop"], '"name": "/try"', ["/try"]),
    "view": (["BASE/try"], "Spider closed (finished)", ["/try"]),
    "shell": (["BASE/try", "-c", "response.status + 4000"], "4200", ["/try"]),
}


class Project(Crawl):
    def __init__(self, site, folder):
        super().__init__(site, folder)
        (folder / "commands").mkdir(parents=True)
        (folder / "commands" / "__init__.py").touch()
        (folder / "commands" / "nightly.py").write_text(CUSTOM_COMMAND)
        (folder / "scrapy.cfg").write_text("[settings]\ndefault = settings")
        (folder / "shop.py").write_text(SPIDER.replace("BASE", site.base))
        (folder / "script.py").write_text(SCRIPT)
        self.configure(SCHEDULER, SEENLOG_DIR="crawl.seen")

    def configure(self, component, **settings):
        lines = [SETTINGS, component, *(f"{name} = {value!r}" for name, value in settings.items())]
        (self.folder / "settings.py").write_text("\n".join(lines))

    def start_python(self, *arguments):
        return super().start_python(*(each.replace("BASE", self.site.base) for each in arguments))

    def scrapy(self, *arguments):
        self.site.log.clear()
        return self.python("-m", "scrapy", *arguments)

    def try_out(self, command):
        arguments, printed, fetched = TRIALS[command]
        output = self.scrapy(command, *arguments)
        assert printed in output and "Traceback" not in output, output
        assert self.site.log == fetched

    def pause(self):
        self.site.pages["/1"].act = "pauses"
        self.scrapy("crawl", "shop")
        self.site.pages["/1"].act = None
        self.site.log.clear()


@pytest.fixture
def project(site, tmp_path):
    site.pages = {"/0": Page(["/1"]), "/1": Page(["/2"]), "/try": Page(["/0", "/0"])}
    with Project(site, tmp_path / "project") as project:
        yield project


def contents(store):
    return {file.name: file.read_bytes() for file in store.iterdir()}


def stores_in(folder):
    return sorted(str(file.parent.relative_to(folder)) for file in folder.rglob("MANIFEST"))


def test_commands_that_are_not_crawls_leave_a_paused_crawl_as_it_was(site, project):
    project.pause()
    before = contents(project.store)
    for command in TRIALS:
        project.try_out(command)
        assert contents(project.store) == before, command
    project.python("-c", BENCH, site.base)
    assert "total=" in site.log[-1] and contents(project.store) == before
    project.scrapy("crawl", "shop")
    assert site.log == ["/1", "/2"]


def test_the_filter_alone_is_left_as_it_was_and_hides_nothing_from_them(project):
    project.configure(FILTER_ALONE, SEENLOG_DIR="crawl.seen")
    project.site.pages["/2"] = Page(["/0"])
    project.scrapy("crawl", "shop")
    before = contents(project.store)
    for command in ("check", "parse", "fetch", "shell"):
        project.try_out(command)
        assert contents(project.store) == before, command


@pytest.mark.parametrize("settings", [{"SEENLOG_DIR": "all/%(name)s"}, {"JOBDIR": "job"}, {}])
def test_they_create_no_store_and_need_none(project, settings):
    project.configure(SCHEDULER, **settings)
    project.try_out("fetch")
    assert stores_in(project.folder) == [] and not (project.folder / "all").exists()


def test_they_work_beside_a_live_crawl(site, project):
    gate = site.hold("/1")
    live, log = project.start_python("-m", "scrapy", "crawl", "shop"), project.log_path
    wait_until(lambda: "/1" in site.log)
    project.try_out("fetch")
    project.try_out("shell")
    gate.set()
    project.finish(live)
    assert "Spider closed (finished)" in log.read_text() and site.log[-1] == "/2"


def test_they_leave_a_fleet_alone(project, server):
    project.configure(SCHEDULER, SEENLOG_DIR=server.address)
    project.pause()
    server.stop()  # Now any use of the fleet is an error.
    project.try_out("parse")


@pytest.mark.parametrize("arguments", [["-m", "scrapy", "nightly"], ["script.py"]])
def test_custom_commands_and_scripts_use_the_store(site, project, arguments):
    project.pause()
    project.python(*arguments)
    assert site.log == ["/1", "/2"]


@pytest.mark.parametrize("component", [SCHEDULER, FILTER_ALONE], ids=["scheduler", "filter"])
def test_each_spider_has_its_own_store_inside_the_folder(site, project, component):
    project.configure(component, SEENLOG_DIR="100%/%(name)s")
    for name in ("bücher.de", "..", "../up"):
        project.scrapy("crawl", "shop", "-a", f"name={name}")
        assert site.hits["/2"] == 1
    assert stores_in(project.folder) == ["100%/%2E.", "100%/%2E.%2Fup", "100%/bücher.de"]


def test_a_fleet_is_named_after_the_spider_and_keeps_its_escaped_password(project, server):
    address = server.address.replace("hunter2", "hunter%32")
    project.configure(SCHEDULER, SEENLOG_DIR=f"{address}-%(name)s")
    project.scrapy("crawl", "shop", "-a", "name=a@b#c")
    with Store(f"{server.address}-a%40b%23c", create=False) as store:
        assert len(store) > 0


def test_an_import_into_a_template_is_refused(project):
    output = project.tool("import", "job", "%(name)s", exit_code=1)
    assert "write the spider's name" in output and stores_in(project.folder) == []


def test_the_addon_gives_each_spider_a_store_beside_the_project_file(site, project):
    project.configure("ADDONS = {'seenlog.scrapy.Addon': 0}")
    project.pause()
    root, project.folder = project.folder, project.folder / "commands"
    project.scrapy("crawl", "shop")
    assert site.log == ["/1", "/2"] and stores_in(root) == ["shop.seen"]


def test_explain_forget_and_push_use_the_projects_fingerprints(site, project):
    assert "no store" in project.tool("push", "crawl.seen", "BASE/9", exit_code=1)
    project.pause()
    explained = project.tool("explain", "crawl.seen", "BASE/1")
    assert "verdict      seen" in explained and "pending, at depth 1" in explained
    assert "enqueued 1 of 2" in project.tool(
        "push", "crawl.seen", "BASE/1", "BASE/9", "--callback", "parse"
    )
    project.scrapy("crawl", "shop")
    assert sorted(site.log) == ["/1", "/2", "/9"]
    assert "forgot 1 of 1" in project.tool("forget", "crawl.seen", "BASE/1#any-spelling")
    project.scrapy("crawl", "shop")
    assert site.log == ["/0", "/1"]
