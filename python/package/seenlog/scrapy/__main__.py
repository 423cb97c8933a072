"""`python -m seenlog.scrapy import|mark|explain|forget|push`"""

import argparse
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryFile

from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.settings import Settings
from scrapy.utils.misc import build_from_crawler, load_object
from scrapy.utils.project import get_project_settings
from scrapy.utils.request import RequestFingerprinterProtocol

from seenlog import DamagedError, Error, LockedError, Store
from seenlog.scrapy import _requests
from seenlog.scrapy._jobdir import SeenFile, require_drained
from seenlog.scrapy._location import expand
from seenlog.scrapy._settings import open_store, probe_requests

_BATCH_KEYS = 100_000
_EXIT_CODES: dict[type, int] = {LockedError: 3, DamagedError: 4}


def import_job(job: Path, location: str, settings: Settings) -> None:
    require_drained(job)
    seen = SeenFile(job / "requests.seen")
    # A first pass, so that a bad line is found before anything is written.
    lengths = set(map(len, seen))
    if seen.torn_bytes:
        _report(
            f"{seen.path} ends in a torn record of {seen.torn_bytes} bytes, which is left out: "
            "expect that one request to be fetched again"
        )

    fingerprinter = _fingerprinter(settings)
    with suppress(Exception):  # It may insist on the project's own meta keys.
        if lengths and len(fingerprinter.fingerprint(probe_requests()[0])) not in lengths:
            _report(
                f"these fingerprints differ in length from those of "
                f"{type(fingerprinter).__name__}: name the job's own with "
                "-s REQUEST_FINGERPRINTER_CLASS=..."
            )

    with open_store(location, settings, fingerprinter) as store:
        print("imported {} fingerprints, {} of them new".format(*_add(store, iter(seen))))


def mark_lists(lists: list[str], location: str, settings: Settings) -> None:
    fingerprinter = _fingerprinter(settings)
    # All are read first, so that a bad line is found before anything is written.
    with TemporaryFile("w+") as keys:
        for request in chain.from_iterable(map(_requests.read_list, lists or ["-"])):
            print(fingerprinter.fingerprint(request).hex(), file=keys)
        keys.seek(0)
        with open_store(location, settings, fingerprinter, shared=True, listen=True) as store:
            print("marked {} URLs, {} of them new".format(*_add(store, map(bytes.fromhex, keys))))


def _add(store: Store, fingerprints: Iterator[bytes]) -> tuple[int, int]:
    read = new = 0
    while batch := list(islice(fingerprints, _BATCH_KEYS)):
        read += len(batch)
        new += sum(store.add_many(batch))
    return read, new


def act_on_requests(arguments: argparse.Namespace, location: str, settings: Settings) -> None:
    fingerprinter = _fingerprinter(settings)
    options = {"method": arguments.method, "body": os.fsencode(arguments.body)}
    # All are made first, so that a bad URL is found before anything is written.
    requests = [
        Request(url.strip(), priority=arguments.priority, **options) for url in arguments.url
    ]
    keyed = [(request, fingerprinter.fingerprint(request)) for request in requests]
    # Shared, so that they go through a spider that is running.
    access = {"shared": True, "listen": True, "read_only": arguments.command == "explain"}
    with open_store(location, settings, fingerprinter, create=False, **access) as store:
        if arguments.command == "explain":
            for name, text in _requests.explain(store, *keyed[0]):
                print(f"{name:11}  {_escape(text)}")
        elif arguments.command == "forget":
            print(f"forgot {sum(store.forget_many(key for _, key in keyed))} of {len(keyed)}")
        else:
            callback, force = arguments.callback, arguments.force
            pushed = sum(_requests.push(store, *each, callback, force) for each in keyed)
            others = "" if pushed == len(keyed) else "; `explain` says why the others were left out"
            print(f"enqueued {pushed} of {len(keyed)}{others}")


def _fingerprinter(settings: Settings) -> RequestFingerprinterProtocol:
    kind: type[RequestFingerprinterProtocol] = load_object(settings["REQUEST_FINGERPRINTER_CLASS"])
    return build_from_crawler(kind, Crawler(Spider, settings))


def _escape(text: str) -> str:
    """A failure's reason may quote a page."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _report(message: object) -> None:
    print(f"seenlog: {_escape(str(message))}", file=sys.stderr)


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return name, value


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m seenlog.scrapy")
    commands = parser.add_subparsers(dest="command", required=True)
    command = commands.add_parser(
        "import",
        help="take over the seen requests of a finished Scrapy job",
        description="Copies JOBDIR/requests.seen into STORE. Run it inside the Scrapy project, "
        "whose request fingerprinter the store records. JOBDIR is not changed.",
    )
    command.add_argument("job", metavar="JOBDIR", type=Path)
    command.add_argument("store", metavar="STORE", help="what SEENLOG_DIR will name")
    command = commands.add_parser(
        "mark",
        help="mark lists of URLs as seen, so that links to them are not followed",
        description="Marks a GET request for each URL as seen, and creates STORE if need be. Run "
        "it inside the Scrapy project, whose request fingerprinter it uses.",
    )
    command.add_argument("store", metavar="STORE")
    command.add_argument(
        "lists", metavar="LIST", nargs="*", help="a URL on each line (default: standard input)"
    )
    for name, purpose in {
        "explain": "say whether a request is seen, queued, failed or refused",
        "forget": "make requests new again, so that links to them are followed",
        "push": "queue requests for a running spider, or for its next run",
    }.items():
        advice = "Run it inside the Scrapy project, whose request fingerprinter it uses."
        command = commands.add_parser(name, help=purpose, description=purpose, epilog=advice)
        command.set_defaults(priority=0)
        command.add_argument("store", metavar="STORE")
        command.add_argument("url", metavar="URL", nargs=1 if name == "explain" else "+")
        command.add_argument("--method", default="GET", help="the HTTP method (default: GET)")
        command.add_argument("--body", default="", help="the body of a POST")
    command.add_argument("--callback", metavar="NAME", help="the spider's method (default: parse)")
    command.add_argument("--priority", metavar="N", type=int, default=0, help="higher goes first")
    command.add_argument("--force", action="store_true", help="queue even what is seen")
    for command in commands.choices.values():
        command.add_argument(
            "-s",
            "--set",
            metavar="NAME=VALUE",
            type=_setting,
            action="append",
            default=[],
            help="override a Scrapy setting",
        )
    return parser


def main() -> int:
    arguments = _parser().parse_args()
    try:
        settings = get_project_settings()
        settings.setdict(dict(arguments.set), priority="cmdline")
        location = expand(arguments.store, spider_name=None)
        if arguments.command == "import":
            import_job(arguments.job, location, settings)
        elif arguments.command == "mark":
            mark_lists(arguments.lists, location, settings)
        else:
            act_on_requests(arguments, location, settings)
    except (Error, OSError, EOFError, ImportError, NameError, ValueError) as error:
        _report(error)
        return _EXIT_CODES.get(type(error), 1)
    return 0


if __name__ == "__main__":
    sys.exit(main())
