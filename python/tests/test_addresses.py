"""Addresses of fleets that are slightly wrong, and servers that lose data."""

import asyncio
from pathlib import Path

import pytest
from scrapy.settings import Settings

from seenlog import Error, InvalidError, Store, aio
from seenlog.scrapy._location import store_location

SLIPS = {
    "quotes": lambda address: f'"{address}"',
    "a blank": lambda address: f" {address}",
    "one slash": lambda address: address.replace("//", "/"),
    "a path": Path,
    "a whole path": lambda address: Path(address).resolve(),
    "no scheme": lambda address: address.removeprefix("redis://"),
}

OPENERS = {
    "plain": Store,
    "async": lambda location: asyncio.run(aio.Store(location).__aenter__()),
    "SEENLOG_DIR": lambda location: Store(
        store_location(Settings({"SEENLOG_DIR": f"{location}%(name)s"}), "spider")
    ),
    "JOBDIR": lambda location: Store(store_location(Settings({"JOBDIR": location}), "spider")),
}


def test_a_near_miss_makes_no_folder_and_shows_no_password(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for slip, spoil in SLIPS.items():
        for opener, open_store in OPENERS.items():
            with pytest.raises(InvalidError, match="fleet") as refusal:
                open_store(spoil(server.address))
            assert server.password not in str(refusal.value), (slip, opener)
            assert not list(tmp_path.iterdir()), (slip, opener)


@pytest.mark.parametrize("server", [{"appendonly": "no"}], indirect=True)
def test_a_server_that_loses_data_is_refused_unless_the_address_says_so(server):
    with pytest.raises(Error, match=r"appendonly is no.*\?volatile=true"):
        Store(server.address)
    with Store(server.address.replace("#", "?volatile=true#")) as store:
        assert store.add("a")
