"""Compares the links that `seenlog crawl` queues with those in html5lib's tree, page by page.

    pip install html5lib tinycss2 ada-url
    python3 benches/links.py SEENLOG /usr/share/doc/python3/html /usr/share/doc/git

It prints each difference, and exits 1 if there is one. Each page is a crawl of its own, which ends
after that page. No request leaves loopback: the server is also the proxy, and forwards nothing.
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote, unquote, urlsplit
from xml.etree.ElementTree import Element

import ada_url
import html5lib
import tinycss2

HOST = "site.test"
HTML, SVG = "{http://www.w3.org/1999/xhtml}", "{http://www.w3.org/2000/svg}"
XLINK_HREF = "{http://www.w3.org/1999/xlink}href"
FLAGS = "--requisites --ignore-nofollow --scope any --max-pages 1 -j 1 --delay 0"

ADDRESSES = {
    "src": "img script source track audio video embed frame iframe",
    "data-src": "img script source track audio video frame iframe",
    "poster": "video",
    "data": "object",
    "background": "body table thead tbody tfoot tr td th",
}
RELATIONS = {
    *("alternate", "canonical", "next", "prev", "sitemap", "stylesheet", "manifest", "preload"),
    *("modulepreload", "icon", "mask-icon", "apple-touch-icon", "apple-touch-icon-precomposed"),
}
REFRESH = re.compile(r"""\s*[\d.]+[\s;,]+(?:url\s*=\s*)?(?:"([^"]*)|'([^']*)|(.*))""", re.I | re.S)
CANDIDATE = re.compile(r"[\s,]*(\S*[^\s,])(?:,+(?!\S)|(?:\([^)]*\)?|[^,])*)")


def css_files(tokens: list[Any], takes_strings: bool = False) -> Iterator[str]:
    rule = None
    for token in tokens:
        if token.type == "at-keyword":
            rule = token.lower_value
        elif token.type == "{} block" or token == ";":
            rule = None
            yield from css_files(getattr(token, "content", []))
        elif rule not in (None, "import"):
            continue
        elif token.type == "url" or (token.type == "string" and (takes_strings or rule)):
            yield token.value
        elif token.type == "function":
            names = ("url", "image-set", "-webkit-image-set")
            yield from css_files(token.arguments, token.lower_name in names)


def files_of(element: Element) -> Iterator[str]:
    """What an element has a browser load."""
    name, get = element.tag.removeprefix(HTML), element.attrib.get
    yield from (get(key, "") for key, names in ADDRESSES.items() if name in names.split())
    if name == "input" and get("type", "").lower() == "image":
        yield get("src", "")
    if name == "link" and RELATIONS & set(get("rel", "").lower().split()):
        yield get("href", "")
    if name in ("img", "source", "link"):
        for key in ["imagesrcset"] if name == "link" else ["srcset", "data-srcset"]:
            yield from CANDIDATE.findall(get(key, ""))
    if name in (SVG + "image", SVG + "use", SVG + "feImage", SVG + "script"):
        yield get("href", get(XLINK_HREF, ""))
    is_refresh = name == "meta" and get("http-equiv", "").lower() == "refresh"
    if is_refresh and (refresh := REFRESH.match(get("content", ""))):
        yield "".join(refresh.groups(""))
    for css in get("style"), name in ("style", SVG + "style") and element.text:
        yield from css_files(tinycss2.parse_component_value_list(css or ""))


def elements_under(parent: Element) -> Iterator[Element]:
    stack = [parent]
    while stack:
        element = stack.pop()
        is_inert = element.tag == HTML + "template" and "shadowrootmode" not in element.attrib
        if isinstance(element.tag, str) and not is_inert:
            yield element
            stack += reversed(element)


def resolve(base: str, reference: str) -> str | None:
    try:
        url = ada_url.URL(reference, base)
    except ValueError:
        return None
    if url.protocol not in ("http:", "https:"):
        return None
    url.username = url.password = ""
    return str(url.href).partition("#")[0]


def tree_links(page: bytes, url: str) -> set[str]:
    # Where a page names no encoding, html5lib does not try UTF-8 by itself.
    is_utf8 = page.decode(errors="ignore").encode() == page
    tree = html5lib.parse(page, likely_encoding="utf-8" if is_utf8 else None, useChardet=False)
    elements = list(elements_under(tree))
    bases = [e.attrib["href"] for e in elements if e.tag == HTML + "base" and "href" in e.attrib]
    base = (bases and resolve(url, bases[0])) or url
    references: set[str | None] = set()
    links: set[str | None] = set()
    for element in elements:
        references.update(file for file in files_of(element) if file.strip()[:1] not in "#")
        if element.tag in (HTML + "a", HTML + "area", SVG + "a"):
            references.add(element.get("href", element.get(XLINK_HREF)))
        if element.tag == HTML + "iframe" and "srcdoc" in element.attrib:
            links.update(tree_links(element.attrib["srcdoc"].encode(), base))
    links.update(resolve(base, reference) for reference in references if reference is not None)
    return {link for link in links if link}


def crawled_links(seenlog: str, url: str) -> set[str]:
    proxy = f"http://127.0.0.1:{urlsplit(url).port}"
    env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    env |= {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": HOST}
    with TemporaryDirectory() as folder:
        store = f"{folder}/store"
        crawl = [seenlog, "crawl", store, url, *FLAGS.split()]
        crawl += ["--resolve", f"{HOST}=127.0.0.1", "--resolve", "*=127.0.0.1"]
        ran = subprocess.run(crawl, env=env, capture_output=True, text=True)
        if ran.returncode != 0:
            sys.exit(f"the crawl of {url} failed:\n{ran.stderr}")
        lines = subprocess.check_output([seenlog, "pending", store, "--json"]).splitlines()
    return {json.loads(line)["url"] for line in lines}


def spelling(url: str) -> str:
    """The store keeps one of the ways to escape a URL."""
    return unquote(url, errors="surrogateescape").removesuffix("?")


def serve(pages: list[Path]) -> HTTPServer:
    by_path = {quote(str(page)): page for page in pages}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            page = by_path.get(self.path)
            body = page.read_bytes() if page else b""
            self.send_response(200 if page else 404)
            self.send_header("Content-Type", "text/html")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            pass

    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def compare(seenlog: str, folder: Path, most: int) -> int:
    """Returns how many links differ."""
    pages = sorted(page for page in folder.resolve().rglob("*.html") if page.is_file())
    if not pages:
        sys.exit(f"{folder} has no *.html files: name a folder that has")
    pages = random.Random(0).sample(pages, min(most, len(pages)))
    server = serve(pages)
    links = differences = 0
    for page in pages:
        url = f"http://{HOST}:{server.server_port}{quote(str(page))}"
        expected, found = (
            set(map(spelling, urls)) - {spelling(url)}
            for urls in (tree_links(page.read_bytes(), url), crawled_links(seenlog, url))
        )
        links += len(expected)
        differences += len(expected ^ found)
        for link in sorted(expected ^ found):
            print(f"{page}: only {'html5lib' if link in expected else 'seenlog'} has {link!a}")
    server.shutdown()
    print(f"{folder}: {len(pages):,} pages, {links:,} links, {differences:,} differ", flush=True)
    return differences


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("seenlog")
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--most", type=int, default=400, help="pages to take from each folder")
    args = parser.parse_args()
    sys.exit(sum(compare(args.seenlog, folder, args.most) for folder in args.folders) > 0)


if __name__ == "__main__":
    main()
