"""Serves odd responses on loopback, and compares what curl and `seenlog crawl` make of each.

    python3 benches/odd_responses.py SEENLOG    # needs a curl that has brotli and zstd

It prints each difference. It exits 1 if seenlog loses a response that curl takes, or saves other
content, and no reason for that is given here.
"""

import argparse
import base64
import contextlib
import gzip
import hashlib
import json
import os
import socket
import socketserver
import struct
import subprocess
import sys
import threading
import zlib
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

# A status and the digest of the content, or None for a response that was not taken.
Outcome = tuple[int, str] | None

PAGE = b"<p>" + b"An odd response. " * 12
OK = b"HTTP/1.1 200 OK\r\n"
LENGTH = b"Content-Length: %d\r\n" % len(PAGE)
CHUNKED = b"Transfer-Encoding: chunked\r\n"
SIZE = b"%x" % len(PAGE)
GZIP = gzip.compress(PAGE)
# Python has neither compressor, so each of these is one stored block.
BROTLI = ((len(PAGE) - 1) << 4 | 1 << 20).to_bytes(3, "little") + PAGE + b"\x03"
ZSTD = b"\x28\xb5\x2f\xfd\x20%c" % len(PAGE) + (len(PAGE) << 3 | 1).to_bytes(3, "little") + PAGE


def status(line: bytes) -> bytes:
    return line + b"\r\n" + LENGTH + b"\r\n" + PAGE


def header(lines: bytes) -> bytes:
    return status(OK + lines)


def framed(lines: bytes, body: bytes = PAGE) -> bytes:
    return OK + lines + b"\r\n" + body


def chunks(body: bytes = PAGE, size: bytes = b"", end: bytes = b"0\r\n\r\n") -> bytes:
    return (size or b"%x" % len(body)) + b"\r\n" + body + b"\r\n" + end


def encoded(coding: bytes, body: bytes) -> bytes:
    return framed(b"Content-Encoding: %s\r\nContent-Length: %d\r\n" % (coding, len(body)), body)


def unfinished_gzip() -> bytes:
    compressor = zlib.compressobj(wbits=31)
    return compressor.compress(PAGE) + compressor.flush(zlib.Z_SYNC_FLUSH)


CASES = {
    "plain": status(b"HTTP/1.1 200 OK"),
    "status-no-reason": status(b"HTTP/1.1 200"),
    "status-reason-latin-1": status(b"HTTP/1.1 200 Tr\xe8s bien"),
    "status-reason-control": status(b"HTTP/1.1 200 O\x01K"),
    "status-reason-attached": status(b"HTTP/1.1 200OK"),
    "status-two-blanks": status(b"HTTP/1.1  200  OK"),
    "status-tab": status(b"HTTP/1.1\t200\tOK"),
    "status-lower-case": status(b"http/1.1 200 ok"),
    "status-http-1.0": status(b"HTTP/1.0 200 OK"),
    "status-http-1.2": status(b"HTTP/1.2 200 OK"),
    "status-http-2": status(b"HTTP/2 200"),
    "status-no-version": status(b"HTTP 200 OK"),
    "status-no-code": status(b"HTTP/1.1 OK"),
    "status-299": status(b"HTTP/1.1 299 Odd"),
    "status-999": status(b"HTTP/1.1 999 Denied"),
    "status-two-digits": status(b"HTTP/1.1 20 OK"),
    "status-four-digits": status(b"HTTP/1.1 2000 OK"),
    "status-after-blank-line": status(b"\r\nHTTP/1.1 200 OK"),
    "status-icy": status(b"ICY 200 OK"),
    "status-204-with-body": status(b"HTTP/1.1 204 No Content"),
    "status-205-with-body": status(b"HTTP/1.1 205 Reset Content"),
    "interim-100": status(b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK"),
    "interim-103": status(b"HTTP/1.1 103 Hints\r\nLink: </a>\r\n\r\n" * 3 + b"HTTP/1.1 200 OK"),
    "http-0.9": PAGE,
    "nothing": b"",
    "head-bare-lf": status(b"HTTP/1.1 200 OK").replace(b"\r", b""),
    "head-two-crs": status(b"HTTP/1.1 200 OK").replace(b"\r", b"\r\r"),
    "head-ends-in-lf-cr": OK + b"X: 1\n\r" + PAGE + b"\n",
    "head-cut": OK + b"X: 1\r\n",
    "header-folded": header(b"X: a\r\n b\r\n\tc"),
    "header-folded-first": header(b" X: a"),
    "header-blank-fold": header(b"X: a\r\n "),
    "header-blank-before-colon": header(b"X-Cache : hit"),
    "header-no-colon": header(b"no colon here"),
    "header-second-status": header(b"HTTP/1.1 404 Not Found"),
    "header-no-name": header(b": value"),
    "header-no-value": header(b"X:"),
    "header-name-with-blank": header(b"X Y: 1"),
    "header-name-not-ascii": header(b"X-\xc3\xa9: 1"),
    "header-value-latin-1": header(b"X: caf\xe9"),
    "header-value-control": header(b"X: a\x01\x7fb"),
    "header-value-cr": header(b"X: a\rb"),
    "header-value-nul": header(b"X: a\0b"),
    "headers-130": header(b"\r\n".join(b"X-%d: 1" % n for n in range(130))),
    "headers-4000": header(b"\r\n".join(b"X-%d: 1" % n for n in range(4000))),
    "header-90-kb": header(b"X: " + b"a" * 90_000),
    "headers-270-kb": header(b"\r\n".join([b"X: " + b"a" * 90_000] * 3)),
    "length-none": framed(b""),
    "length-none-reset": framed(b""),
    "length-twice": framed(LENGTH * 2),
    "length-list": framed(b"Content-Length: %d, %d\r\n" % (len(PAGE), len(PAGE))),
    "length-disputed": framed(b"Content-Length: 5\r\n" + LENGTH),
    "length-plus": framed(LENGTH.replace(b" ", b" +")),
    "length-zeros": framed(LENGTH.replace(b" ", b" 000")),
    "length-with-unit": framed(LENGTH.replace(b"\r", b" bytes\r")),
    "length-negative": framed(b"Content-Length: -1\r\n"),
    "length-word": framed(b"Content-Length: unknown\r\n"),
    "length-empty": framed(b"Content-Length:\r\n"),
    "length-overflow": framed(b"Content-Length: " + b"9" * 30 + b"\r\n"),
    "length-overflow-signed": framed(b"Content-Length: %d\r\n" % (2**64 - 1)),
    "length-short": framed(b"Content-Length: 5\r\n"),
    "length-long": framed(b"Content-Length: 5000\r\n"),
    "chunks": framed(CHUNKED, b"".join(chunks(bytes([b]), end=b"") for b in PAGE) + b"0\r\n\r\n"),
    "chunks-http-1.0": framed(CHUNKED, chunks()).replace(b"1.1", b"1.0"),
    "chunks-upper-case": framed(CHUNKED.upper(), chunks(size=SIZE.upper())),
    "chunks-named-twice": framed(CHUNKED * 2, chunks()),
    "chunks-with-length": framed(b"Content-Length: 5\r\n" + CHUNKED, chunks()),
    "chunks-bare-lf": framed(CHUNKED, chunks().replace(b"\r", b"")),
    "chunks-extension": framed(CHUNKED, chunks(size=SIZE + b';a="b"')),
    "chunks-long-extension": framed(CHUNKED, chunks(size=SIZE + b";" + b"a" * 100_000)),
    "chunks-blank-after-size": framed(CHUNKED, chunks(size=SIZE + b"  ")),
    "chunks-blank-before-size": framed(CHUNKED, chunks(size=b" " + SIZE)),
    "chunks-word-after-size": framed(CHUNKED, chunks(size=SIZE + b"zz")),
    "chunks-zeros": framed(CHUNKED, chunks(size=b"000000" + SIZE)),
    "chunks-trailers": framed(CHUNKED, chunks(end=b"0\r\nX: 1\r\nodd\r\n\r\n")),
    "chunks-no-last-line": framed(CHUNKED, chunks(end=b"0\r\n")),
    "chunks-no-last-chunk": framed(CHUNKED, chunks(end=b"")),
    "chunks-then-more": framed(CHUNKED, chunks() + b"more"),
    "chunks-wrong-size": framed(CHUNKED, chunks(size=b"5")),
    "chunks-not-framed": framed(CHUNKED),
    "transfer-identity": header(b"Transfer-Encoding: identity"),
    "transfer-gzip": framed(b"Transfer-Encoding: gzip, chunked\r\n", chunks(GZIP)),
    "gzip": encoded(b"gzip", GZIP),
    "gzip-old-name": encoded(b"X-GZip", GZIP),
    "gzip-in-chunks": framed(b"Content-Encoding: gzip\r\n" + CHUNKED, chunks(GZIP)),
    "gzip-twice": encoded(b"gzip, gzip", gzip.compress(GZIP)),
    "gzip-twice-two-lines": encoded(b"gzip\r\nContent-Encoding: gzip", gzip.compress(GZIP)),
    "gzip-two-members": encoded(b"gzip", gzip.compress(PAGE[:9]) + gzip.compress(PAGE[9:])),
    "gzip-padded": encoded(b"gzip", GZIP + b"\r\n"),
    "gzip-no-trailer": encoded(b"gzip", GZIP[:-8]),
    "gzip-unfinished": encoded(b"gzip", unfinished_gzip()),
    "gzip-unfinished-no-length": framed(b"Content-Encoding: gzip\r\n", unfinished_gzip()),
    "gzip-bad-checksum": encoded(b"gzip", GZIP[:-8] + bytes(8)),
    "gzip-empty": encoded(b"gzip", b""),
    "gzip-is-zlib": encoded(b"gzip", zlib.compress(PAGE)),
    "gzip-is-plain": encoded(b"gzip", PAGE),
    "deflate": encoded(b"deflate", zlib.compress(PAGE)),
    "deflate-raw": encoded(b"deflate", zlib.compress(PAGE)[2:-4]),
    "deflate-raw-with-checksum": encoded(b"deflate", zlib.compress(PAGE)[2:]),
    "deflate-no-checksum": encoded(b"deflate", zlib.compress(PAGE)[:-4]),
    "deflate-is-gzip": encoded(b"deflate", GZIP),
    "br": encoded(b"br", BROTLI),
    "br-unfinished": encoded(b"br", BROTLI[:-1]),
    "br-then-gzip": encoded(b"br, gzip", gzip.compress(BROTLI)),
    "zstd": encoded(b"zstd", ZSTD),
    "zstd-two-frames": encoded(b"zstd", ZSTD * 2),
    "coding-identity": encoded(b"identity", PAGE),
    "coding-none": encoded(b"none", PAGE),
    "coding-unknown": encoded(b"UTF-8", PAGE),
}

# Why seenlog differs from curl on purpose.
REASONS = {
    "status-999": "a refusal is a failure, so the page is tried again",
    "head-cut": "the page never came, so it is tried again",
    "gzip-unfinished-no-length": "nothing tells it from a cut, so it is tried again",
    "head-ends-in-lf-cr": "curl takes the body for the head's last line, and saves nothing",
}


class Handler(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        name = self.rfile.readline().split()[1].decode()[1:]
        while self.rfile.readline().strip():
            pass
        with contextlib.suppress(ConnectionError):
            self.wfile.write(CASES.get(name, b"HTTP/1.0 404 Not Found\r\n\r\n"))
        if name.endswith("-reset"):
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()


def run(*command: str | Path) -> subprocess.CompletedProcess[bytes]:
    direct = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    return subprocess.run(command, env=direct, capture_output=True, timeout=120, check=False)


def by_curl(url: str) -> Outcome:
    ran = run("curl", "-q", "--silent", "--compressed", "--write-out", "%{stderr}%{http_code}", url)
    digest = "sha1:" + base64.b32encode(hashlib.sha1(ran.stdout).digest()).decode()
    return None if ran.returncode else (int(ran.stderr), digest)


def by_seenlog(seenlog: Path, url: str) -> Outcome:
    """A store for each response, so that no failure makes the host look down to the next."""
    with TemporaryDirectory() as folder:
        flags = ["--delay", "0", "--attempts", "1", "--max-outage", "1s"]
        ran = run(seenlog, "crawl", Path(folder, "store"), url, *flags)
    pages = (json.loads(line) for line in ran.stdout.splitlines())
    return next(((page["status"], page["digest"]) for page in pages if page["url"] == url), None)


def compare(curl: Outcome, ours: Outcome) -> str:
    if curl == ours:
        return "both take" if curl else "both refuse"
    if curl and ours:
        return "the content differs"
    return "only curl takes" if curl else "only seenlog takes"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("seenlog", type=Path)
    seenlog = parser.parse_args().seenlog.resolve()
    verdicts: Counter[str] = Counter()
    unexplained = 0
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for name in CASES:
            url = f"http://127.0.0.1:{server.server_address[1]}/{name}"
            verdict = compare(by_curl(url), by_seenlog(seenlog, url))
            verdicts[verdict] += 1
            if verdict == "only seenlog takes":
                print(f"{name}: {verdict}")
            elif not verdict.startswith("both"):
                print(f"{name}: {verdict}: {REASONS.get(name, 'UNEXPLAINED')}")
                unexplained += name not in REASONS
        server.shutdown()
    print(run("curl", "--version").stdout.split(b" (")[0].decode(), f"on {len(CASES)} responses:")
    for verdict, count in verdicts.most_common():
        print(f"{count:5} {verdict}")
    return 1 if unexplained else 0


if __name__ == "__main__":
    sys.exit(main())
