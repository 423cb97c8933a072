import signal

import pytest
from harness import python

import seenlog

CRAWL = """
path, items, pages_to_live = sys.argv[1:]
with seenlog.Store(path) as store, seenlog.OutputFile(store, items) as output:
    store.push("0")
    for _ in range(int(pages_to_live)):
        if not (lease := store.lease()):
            sys.exit()
        page = int(lease.url)
        output.complete(lease, f"page {page}\\n", [str(page + 1)] if page < 29 else [])
    with open(items, "a") as file:
        file.write("page 999\\ntor")
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_each_line_is_there_once_after_kills(path, tmp_path):
    items = tmp_path / "items"
    for pages, code in [(0, -signal.SIGKILL), (7, -signal.SIGKILL), (9, -signal.SIGKILL), (99, 0)]:
        assert python(CRAWL, path, items, str(pages))[0] == code
    assert items.read_text() == "".join(f"page {page}\n" for page in range(30))
    assert [kept.read_text() for kept in tmp_path.glob("items.kept-*")] == ["page 999\ntor"]


def test_a_file_that_is_closed_in_use_or_another_is_refused(store, tmp_path):
    items = tmp_path / "items"
    store.push_many(["a", "b"])
    with seenlog.OutputFile(store, items) as output:
        assert output.complete(store.lease(), b"a\n", values={"last": b"a"})
        with pytest.raises(seenlog.OutputError, match="another writer"):
            seenlog.OutputFile(store, items)
    lease = store.lease()
    with pytest.raises(seenlog.ClosedError):
        output.complete(lease, "b\n")
    assert store.renew(lease)
    assert store.value("last") == b"a"

    items.write_text("somebody else's\n")
    with pytest.raises(seenlog.OutputError, match="not the file"):
        seenlog.OutputFile(store, items)
    assert items.read_text() == "somebody else's\n"


def test_a_file_that_is_deleted_or_emptied_loses_no_page(path, tmp_path):
    items = tmp_path / "items"
    with seenlog.Store(path) as store:
        store.push_many(["a", "b", "c"])
        for harm, words in [
            (items.unlink, "put back"),
            (lambda: items.write_text(""), "cut short"),
        ]:
            output = seenlog.OutputFile(store, items)
            lease = store.lease()
            output.complete(lease, f"{lease.url}\n")
            harm()
            with pytest.raises(seenlog.OutputError, match=words):
                output.close()
        with seenlog.OutputFile(store, items) as output:
            while lease := store.lease():
                output.complete(lease, f"{lease.url}\n")
    assert sorted(items.read_text().split()) == ["a", "b", "c"]
