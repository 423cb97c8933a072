"""Which of Scrapy's commands use the store, and which store each spider uses."""

import subprocess
import sys
import threading

import pytest
from harness import TIMEOUT_SECONDS, Page, environment, wait_until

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


class Project:
    def __init__(self, site, folder):
        self.site = site
        self.folder = folder
        self.store = folder / "crawl.seen"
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

    def start(self, *arguments):
        own = {"BROWSER": "true", "TMPDIR": str(self.folder.parent)}
        return subprocess.Popen(
            [sys.executable, *(each.replace("BASE", self.site.base) for each in arguments)],
            cwd=self.folder,
            env=environment() | own,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )

    def python(self, *arguments, exit_code=0):
        process = self.start(*arguments)
        try:
            output, _ = process.communicate(timeout=TIMEOUT_SECONDS)
        finally:
            process.kill()
        assert process.returncode == exit_code, output
        return output

    def scrapy(self, *arguments, **options):
        return self.python("-m", "scrapy", *arguments, **options)

    def try_out(self, command):
        arguments, printed, fetched = TRIALS[command]
        self.site.log.clear()
        output = self.scrapy(command, *arguments)
        assert printed in output and "Traceback" not in output, output
        assert self.site.log == fetched

    def pause(self):
        self.site.pages["/1"].act = "pauses"
        self.scrapy("crawl", "shop")
        self.site.pages["/1"].act = None


@pytest.fixture
def project(site, tmp_path):
    site.pages = {"/0": Page(["/1"]), "/1": Page(["/2"]), "/try": Page(["/0", "/0"])}
    return Project(site, tmp_path / "project")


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
    site.log.clear()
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
    site.pages["/1"].gate = gate = threading.Event()
    with project.start("-m", "scrapy", "crawl", "shop") as live:
        try:
            wait_until(lambda: "/1" in site.log)
            project.try_out("fetch")
            project.try_out("shell")
        finally:
            gate.set()
            output, _ = live.communicate(timeout=TIMEOUT_SECONDS)
    assert "Spider closed (finished)" in output and site.log[-1] == "/2"


def test_they_leave_a_fleet_alone(project, server):
    project.configure(SCHEDULER, SEENLOG_DIR=server.address)
    project.pause()
    server.stop()  # Now any use of the fleet is an error.
    project.try_out("parse")


@pytest.mark.parametrize("arguments", [["-m", "scrapy", "nightly"], ["script.py"]])
def test_custom_commands_and_scripts_use_the_store(site, project, arguments):
    project.pause()
    site.log.clear()
    project.python(*arguments)
    assert site.log == ["/1", "/2"]


@pytest.mark.parametrize("component", [SCHEDULER, FILTER_ALONE], ids=["scheduler", "filter"])
def test_each_spider_has_its_own_store_inside_the_folder(site, project, component):
    project.configure(component, SEENLOG_DIR="100%/%(name)s")
    for name in ("bücher.de", "..", "../up"):
        project.scrapy("crawl", "shop", "-a", f"name={name}")
    assert site.hits["/2"] == 3
    assert stores_in(project.folder) == ["100%/%2E.", "100%/%2E.%2Fup", "100%/bücher.de"]


def test_a_fleet_is_named_after_the_spider_and_keeps_its_escaped_password(project, server):
    address = server.address.replace("hunter2", "hunter%32")
    project.configure(SCHEDULER, SEENLOG_DIR=f"{address}-%(name)s")
    project.scrapy("crawl", "shop", "-a", "name=a@b#c")
    with Store(f"{server.address}-a%40b%23c", create=False) as store:
        assert len(store) > 0


def test_a_store_in_a_folder_named_like_the_template_is_resumed(site, project):
    project.pause()
    project.store.rename(project.folder / "%(name)s.seen")
    project.configure(SCHEDULER, SEENLOG_DIR="%(name)s.seen")
    site.log.clear()
    assert "move it to shop.seen" in project.scrapy("crawl", "shop")
    assert site.log == ["/1", "/2"]


def test_an_import_into_a_template_is_refused(project):
    output = project.python("-m", "seenlog.scrapy", "import", "job", "%(name)s", exit_code=1)
    assert "write the spider's name" in output and stores_in(project.folder) == []


def test_the_addon_gives_each_spider_a_store_beside_the_project_file(site, project):
    project.configure("ADDONS = {'seenlog.scrapy.Addon': 0}")
    project.pause()
    root, project.folder = project.folder, project.folder / "commands"
    site.log.clear()
    project.scrapy("crawl", "shop")
    assert site.log == ["/1", "/2"] and stores_in(root) == ["shop.seen"]


def test_explain_forget_and_push_use_the_projects_fingerprints(site, project):
    def tool(command, *arguments, **options):
        return project.python("-m", "seenlog.scrapy", command, "crawl.seen", *arguments, **options)

    assert "no store" in tool("push", "BASE/9", exit_code=1)
    project.pause()
    explained = tool("explain", "BASE/1")
    assert "verdict      seen" in explained and "pending, at depth 1" in explained
    assert "enqueued 1 of 2" in tool("push", "BASE/1", "BASE/9", "--callback", "parse")
    site.log.clear()
    project.scrapy("crawl", "shop")
    assert sorted(site.log) == ["/1", "/2", "/9"]
    assert "forgot 1 of 1" in tool("forget", "BASE/1#any-spelling")
    site.log.clear()
    project.scrapy("crawl", "shop")
    assert site.log == ["/0", "/1"]
