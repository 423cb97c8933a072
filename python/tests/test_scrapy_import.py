"""`python -m seenlog.scrapy import` and `mark`"""

import gzip
import hashlib
import subprocess
import sys

import pytest
from harness import Page, generate

from seenlog import Store

FINGERPRINTS = [hashlib.sha1(bytes([n])).digest() for n in range(50)]
RECORDS = b"".join(b"\0\x14" + fingerprint for fingerprint in FINGERPRINTS)


def lines(end):
    return b"".join(fingerprint.hex().encode() + end for fingerprint in FINGERPRINTS)


def import_job(crawl, contents=None, **options):
    if contents is not None:
        (crawl.folder / "job").mkdir()
        (crawl.folder / "job/requests.seen").write_bytes(contents)
    return crawl.tool("import", "job", "crawl.seen", **options)


@pytest.mark.parametrize(
    ("contents", "torn_bytes"),
    [
        pytest.param(lines(b"\n")[:-1], 0, id="LF, but for the last line"),
        pytest.param(lines(b"\r\r\n") + b"0a1b", 4, id="CR CR LF, torn"),
        pytest.param(lines(b"\r"), 0, id="CR"),
        pytest.param(RECORDS + b"\0", 1, id="binary, torn length"),
        pytest.param(RECORDS + b"\0\x14abc", 5, id="binary, torn fingerprint"),
    ],
)
def test_both_forms_are_read_and_a_torn_tail_is_reported(crawl, path, contents, torn_bytes):
    *warnings, _ = import_job(crawl, contents).splitlines()
    assert f"torn record of {torn_bytes} bytes" in warnings[0] if torn_bytes else not warnings
    with Store(path) as store:
        assert all(store.contains_many(FINGERPRINTS)) and len(store) == len(FINGERPRINTS)


@pytest.mark.parametrize(
    ("contents", "cause"), [(None, "no requests.seen"), (lines(b"\n") + b"oops\n", "line 51")]
)
def test_bad_input_is_named_and_creates_no_store(crawl, contents, cause):
    assert cause in import_job(crawl, contents, exit_code=1) and not crawl.store.exists()


def test_a_finished_job_goes_on_under_seenlog(site, crawl):
    ours = crawl.settings
    site.pages = {"/0": Page(["/1", "/2"])}
    crawl.use_stock_scheduler()
    crawl.run()
    assert import_job(crawl) == "imported 2 fingerprints, 2 of them new\n"
    site.pages["/0"].links.append("/3")
    crawl.settings = ours
    assert crawl.fetches() == ["/0", "/3"]


@pytest.mark.parametrize("killed", [False, True])
def test_a_job_with_pending_requests_is_refused(site, crawl, killed):
    site.pages, _ = generate(1500)
    crawl.use_stock_scheduler()
    if killed:
        crawl.kill_when(lambda: len(site.log) > 30)
    else:
        crawl.run(CLOSESPIDER_PAGECOUNT=30)
    assert "pending requests" in import_job(crawl, exit_code=1) and not crawl.store.exists()


def mark(folder, *lists, **options):
    command = [sys.executable, "-m", "seenlog.scrapy", "mark", "crawl.seen", *lists]
    return subprocess.run(command, cwd=folder, text=True, capture_output=True, **options)


def test_a_list_that_was_crawled_before_is_not_fetched(site, crawl):
    site.pages = {"/0": Page(["/1", "/2?a=1&b=2", "/3", "/4"])}
    old = f"# last year\r\n{site.base}/1\u200b\r\n\r\n{site.base}/2?b=2&a=1"
    (crawl.folder / "old.gz").write_bytes(gzip.compress(old.encode("utf-16")))
    marked = mark(crawl.folder, "old.gz", "-", input=f"{site.base}/3\n{site.base}/1\n")
    assert marked.stdout == "marked 4 URLs, 3 of them new\n", marked.stderr
    assert crawl.fetches() == ["/0", "/4"]


def test_a_list_with_a_line_that_is_no_url_marks_nothing(tmp_path, path):
    result = mark(tmp_path, input="http://a.test/\nname,http://a.test/b\n")
    assert result.returncode == 1 and "line 2" in result.stderr and not path.exists()


def test_a_store_of_urls_is_refused_with_the_way_to_bring_them_in(crawl, command):
    command("dedup", crawl.store, input="http://a.test/\n")
    crawl.run(exit_code=1)
    assert "seenlog.scrapy mark" in crawl.log and "fingerprinter has changed" not in crawl.log
