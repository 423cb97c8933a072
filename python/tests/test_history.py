"""The history, export and patterns, on the plain store and the async one."""

import asyncio
import time
from datetime import datetime, timedelta, timezone

import pytest
from harness import A, B, C, Page

import seenlog
from seenlog import Fingerprint, InvalidError, OutputFile, Push, Store, aio

ODD = "https://example.com/\udcff"


def urls(statuses):
    return sorted(status["url"] for status in statuses)


def crawl_one_page(store):
    store.push(A)
    refused = {"scope": [Push(C, payload=b"kept")]}
    store.complete(store.lease(), [B, ODD], result=b"200", refused=refused, keep_links=True)


def test_a_status_has_every_field_and_the_history_can_be_filtered(location):
    with Store(location) as store:
        crawl_one_page(store)
        assert store.status(A) == {
            "url": A,
            "state": "done",
            "time": pytest.approx(time.time(), abs=600),
            "depth": 0,
            "attempts": 0,
            "via": None,
            "reason": None,
            "result": b"200",
            "links": [store.digest(url) for url in (B, ODD, C)],
        }
        assert [store.status(C)[name] for name in ("state", "reason", "via")] == [
            "refused",
            "scope",
            A,
        ]
        assert {entry.via for entry in store.pending()} == {A}
        assert urls(store.history()) == urls(store.history(since=0)) == [A, B, C, ODD]
        assert urls(store.history("*/[ab]")) == [] and urls(store.history("*/b")) == [B]
        assert urls(store.history(state="pending")) == [B, ODD]
        assert urls(store.history(since=datetime.now(timezone.utc) + timedelta(hours=1))) == []
        with pytest.raises(InvalidError, match="none of new"):
            store.history(state="saved")


def test_urls_are_pushed_again_and_given_other_priorities(location):
    with Store(location) as store:
        crawl_one_page(store)
        assert store.push_again("done", matches=lambda page: page["result"] == b"404") == 0
        with pytest.raises(ZeroDivisionError):
            store.push_again("done", matches=lambda page: 1 / 0)
        assert store.push_again("refused", "*/a") == 0 and store.push_again("refused") == 1
        assert store.set_priority(C, 5) and not store.set_priority(A, 5)
        lease = store.lease()
        assert (lease.url, lease.payload, lease.via) == (C, b"kept", A)


def test_a_mistaken_option_leaves_the_lease_out_and_an_output_file_takes_them_all(store, tmp_path):
    store.push(A, via=B)
    lease = store.lease()
    for options in ({"results": b""}, {"refused": [B]}, {"refused": {"scope": B}}, {"text": b""}):
        with pytest.raises(TypeError, match=next(iter(options))):
            store.complete(lease, **options)
    with OutputFile(store, tmp_path / "out") as output:
        output.complete(lease, "a\n", result=b"200", refused={"scope": [C]})
    assert [store.status(A)[name] for name in ("result", "via")] == [b"200", B]
    assert store.status(C)["reason"] == "scope"


def test_an_export_is_private_and_comes_back_whole_or_not_at_all(location, tmp_path):
    file, copy = tmp_path / "all.jsonl.gz", tmp_path / "copy.seen"
    with Store(location) as store:
        crawl_one_page(store)
        store.add("bare")
        store.export(file)
        expected = sorted(store.history(), key=lambda status: status["url"])
    assert file.stat().st_mode & 0o77 == 0
    (tmp_path / "cut").write_bytes(file.read_bytes()[:-9])
    with pytest.raises(InvalidError, match="cut short"):
        seenlog.import_store(copy, tmp_path / "cut")
    assert not copy.exists()
    assert seenlog.import_store(copy, file) == {"keys": 4, "pending": 2, "failed": 0}
    with Store(copy) as store:
        assert sorted(store.history(), key=lambda status: status["url"]) == expected
        assert "bare" in store


def test_a_saved_page_is_read_from_its_archive(site, command, path, tmp_path):
    site.pages = {"/": Page(body="<p>Hello")}
    command("crawl", path, f"{site.base}/", "--warc", tmp_path / "pages", "--delay", "0s")
    with Store(path, read_only=True) as store:
        page = store.saved_page(f"{site.base}/")
        assert (page["status"], page["type"], page["content"]) == (200, "text/html", b"<p>Hello")
        assert store.saved_page(f"{site.base}/other") is None


def test_a_pages_text_ends_a_trap_until_it_is_released(store):
    store.push("https://example.com/calendar/0")
    news = []
    for month, lease in enumerate(store.leases(), 1):
        link, text = f"https://example.com/calendar/{month}", "No events are planned \udc80"
        given = {"text": text} if month % 2 else {"fingerprint": Fingerprint(lease.url, text)}
        completed = store.complete(lease, [link], **given)
        assert completed == [True] and month < 5000
        news.append(completed.has_new_text)
    assert news[0] is True and set(news[1:]) == {False}
    trap = store.patterns()[0]
    assert (trap["name"], trap["held"]) == ("example.com/calendar/#", 1)
    store.set_pattern(trap["name"], release=True)
    assert store.complete(store.lease()).has_new_text is None
    with pytest.raises(InvalidError, match="give release"):
        store.set_pattern(trap["name"])


def test_the_async_store_has_the_same_calls(path, tmp_path):
    async def run():
        async with aio.Store(path) as store:
            await store.push(A)
            page = {"result": b"404", "refused": {"scope": [C]}, "text": "Some words of its own"}
            assert (await store.complete(await store.lease(), [B], **page)).has_new_text
            assert urls([it async for it in store.history(state="refused")]) == [C]
            assert await store.push_again("done", matches=lambda it: it["result"] == b"404") == 1
            assert await store.set_priority(A, 1) and (await store.status(B))["via"] == A
            await store.set_pattern("*", release=True)
            assert all(pattern["is_released"] for pattern in await store.patterns())
            await store.export(tmp_path / "all.jsonl")
        return await aio.import_store(tmp_path / "copy.seen", tmp_path / "all.jsonl")

    assert asyncio.run(run())["pending"] == 2
