"""What the server of `harness.Fork` imports, so that no crawl has to: it takes about a second."""

import gc
import importlib
import pkgutil
import sys
import warnings
from contextlib import suppress

import harness  # noqa: F401
import scrapy

import seenlog.scrapy  # noqa: F401

_PARTS = ("commands", "core", "downloadermiddlewares", "extensions", "spidermiddlewares")

for module in pkgutil.walk_packages(scrapy.__path__, "scrapy."):
    if module.name.split(".")[1] in _PARTS:
        with (
            suppress(ImportError),
            warnings.catch_warnings(record=True),
        ):  # Optional, or deprecated.
            importlib.import_module(module.name)
assert "twisted.internet.reactor" not in sys.modules, "each crawl must choose its own"
gc.freeze()
