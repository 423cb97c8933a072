"""A Scrapy scheduler that survives `kill -9`. Two settings switch it on:

SCHEDULER = "seenlog.scrapy.Scheduler"
SEENLOG_DIR = "crawl.seen"
"""

from seenlog.scrapy._dupefilter import DupeFilter
from seenlog.scrapy._scheduler import Scheduler

__all__ = ["DupeFilter", "Scheduler"]
