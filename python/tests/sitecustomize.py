"""Python runs this at the start of each crawl of the tests, and it keeps that crawl on loopback."""

import os
import socket
import sys

_getaddrinfo = socket.getaddrinfo


def _only_loopback(host, *arguments, **options):
    if host not in ("127.0.0.1", "localhost"):
        print(f"a test's crawl was about to look up {host!r}", file=sys.stderr, flush=True)
        os._exit(99)  # A library might swallow an exception, as tldextract does.
    return _getaddrinfo(host, *arguments, **options)


socket.getaddrinfo = _only_loopback
