"""Crawls real sites on loopback, revisits them, and sets their replay beside them. Linux only.

    python3 benches/replay.py SEENLOG FOLDER [--sites wiki docs]

It needs pywb and Pillow in this Python, and Debian's mediawiki, php-cli, php-sqlite3, python3-doc,
chromium and faketime. FOLDER gets the archives and the screenshots. It fails if a page or a
requisite does not replay with the bytes that the site sent.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from base64 import b32encode
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.error import HTTPError

from PIL import Image, ImageChops

WIKI = Path("/usr/share/mediawiki")
DOCS = Path("/usr/share/doc/python3/html")
ARTICLES = 120
TOOLS = Path(sys.executable).parent

# The pages that are looked at. The first is the seed.
Site = list[str]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def serving(command: list[Any], port: int, log: Path, **options: Any) -> Iterator[None]:
    with (
        log.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output, **options) as server,
    ):
        try:
            while socket.socket().connect_ex(("127.0.0.1", port)):
                assert server.poll() is None, f"see {log}"
                time.sleep(0.1)
            yield
        finally:
            server.terminate()


@contextmanager
def wiki(folder: Path) -> Iterator[Site]:
    """A MediaWiki whose styles, scripts and images are on a second host."""
    port, settings = free_port(), folder / "LocalSettings.php"
    site, assets = f"http://wiki.test:{port}", f"http://assets.test:{port}"
    environment = {**os.environ, "MW_CONFIG_FILE": str(settings)}

    def maintain(script: str, *arguments: Any) -> None:
        command = ["php", WIKI / "maintenance" / script, *arguments]
        subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)

    database = ["--dbtype", "sqlite", "--dbpath", folder, "--confpath", folder]
    where = ["--server", site, "--scriptpath", "", "--skins", "Vector"]
    maintain("install.php", *database, *where, "--pass", "not-a-secret-1", "Trial", "Admin")
    with settings.open("a") as file:
        file.write(
            f"$wgResourceBasePath = '{assets}'; $wgLoadScript = '{assets}/load.php';"
            f"$wgLogos = ['1x' => '{assets}/resources/assets/mediawiki.png'];"
            f"$wgAllowExternalImages = true; $wgPingback = false; $wgCacheDirectory = '{folder}';"
            f"$wgCacheEpoch = '20200101000000'; $wgInvalidateCacheOnLocalSettingsChange = false;"
        )
    (pages := folder / "pages").mkdir()
    for number in range(ARTICLES):
        links = " ".join(f"[[Article {(number * 3 + step) % ARTICLES}]]" for step in (1, 2, 3))
        image = f"{assets}/resources/assets/poweredby_mediawiki_176x62.png"
        (pages / f"Article {number}").write_text(f"== Part {number} ==\n{links}\n\n{image}")
    maintain("importTextFiles.php", *pages.iterdir())
    command = ["php", "-d", "opcache.enable_cli=1", "-S", f"127.0.0.1:{port}", "-t", WIKI]
    with serving(command, port, folder / "php.log", env=environment):
        titles = ["Article_0", "Article_77", "Main_Page", "Special:SpecialPages"]
        yield [f"{site}/index.php/{title}" for title in titles]


class DocsHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def docs(folder: Path) -> Iterator[Site]:
    """The Python documentation, with its `_static` and `_images` on a second host."""
    port, root = free_port(), folder / "html"
    subprocess.run(["cp", "-rL", DOCS, root], check=True)
    for page in root.rglob("*.html"):
        moved = rf'"http://assets.test:{port}/\1/'
        page.write_text(re.sub(r'"(?:\.\./)*(_static|_images)/', moved, page.read_text()))
    handler = functools.partial(DocsHandler, directory=str(root))
    with ThreadingHTTPServer(("127.0.0.1", port), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        pages = ["", "library/turtle.html", "library/pathlib.html", "howto/logging.html"]
        yield [f"http://docs.test:{port}/{page}" for page in pages]
        server.shutdown()


def screenshot(url: str, path: Path) -> Image.Image:
    flags = "--headless --no-sandbox --no-proxy-server --hide-scrollbars --window-size=1200,1400"
    command = ["chromium", *flags.split(), "--host-resolver-rules=MAP * 127.0.0.1"]
    command += [f"--user-data-dir={path.parent}/browser", "--virtual-time-budget=5000"]
    subprocess.run([*command, f"--screenshot={path}", url], check=True, capture_output=True)
    return Image.open(path).convert("RGB")


def crawl_twice(seenlog: str, seed: str, folder: Path) -> list[dict[str, Any]]:
    line = [seenlog, "crawl", "crawl.seen", seed, "--warc", "pages", "--output", "lines"]
    line += ["--revisit", "1d", "--delay", "0", "--resolve", "*=127.0.0.1", "--max-outage", "1s"]
    # Only the date moves, and not the clock that time-outs go by.
    later = ["faketime", "--exclude-monotonic", "-f", "+2d"]
    for command in (line, later + line):
        subprocess.run(command, cwd=folder, check=False)
    return [json.loads(line) for line in (folder / "lines").read_text().splitlines()]


def replays_whole(replay: str, line: dict[str, Any]) -> bool:
    try:
        body = urllib.request.urlopen(f"{replay}id_/{line['url']}").read()
    except HTTPError:
        return False
    return bool(line["digest"] == "sha1:" + b32encode(hashlib.sha1(body).digest()).decode())


def trial(seenlog: str, name: str, folder: Path) -> bool:
    folder.mkdir(parents=True)
    with {"wiki": wiki, "docs": docs}[name](folder) as pages:
        lines = crawl_twice(seenlog, pages[0], folder)
        live = [screenshot(page, folder / f"live-{n}.png") for n, page in enumerate(pages)]
    port, log = free_port(), folder / "pywb.log"
    # A time after the revisit, so that its records are the ones that are replayed.
    replay = f"http://127.0.0.1:{port}/site/20990101000000"
    wayback = [TOOLS / "wayback", "--bind", "127.0.0.1", "--port", str(port)]
    collection = "collections: {site: {index_paths: ./pages/, archive_paths: ./pages/}}"
    (folder / "config.yaml").write_text(f"framed_replay: false\nbanner_html: none\n{collection}\n")
    with serving(wayback, port, log, cwd=folder):
        for number, page in enumerate(pages):
            shown = screenshot(f"{replay}/{page}", folder / f"replay-{number}.png")
            changes = ImageChops.difference(live[number], shown).convert("L").histogram()
            print(f"{page}: {1 - changes[0] / sum(changes):.2%} of the pixels differ")
        lacking = set(re.findall(r"GET /site/\w+/(\S+) HTTP/1.1\" 404", log.read_text()))
        print("the browser missed:", *sorted(lacking), sep="\n    ")
        last = {line["url"]: line for line in lines}.values()
        served = [line for line in last if line["status"] in (200, 304)]
        wrong = [line["url"] for line in served if not replays_whole(replay, line)]
    unmodified = sum(line["status"] == 304 for line in served)
    print(f"{name}: {len(served)} pages and requisites, {unmodified} revisited with a 304")
    print(f"{sum('repeats' in line for line in served)} repeat the body of another")
    print(f"{len(wrong)} replay with other bytes", *wrong[:20], sep="\n    ", flush=True)
    return bool(served) and not wrong


def main() -> None:
    os.environ["no_proxy"] = "*"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seenlog", type=lambda path: str(Path(path).resolve()))
    parser.add_argument("folder", type=lambda path: Path(path).resolve())
    parser.add_argument("--sites", nargs="+", choices=["wiki", "docs"], default=["docs", "wiki"])
    arguments = parser.parse_args()
    results = [trial(arguments.seenlog, name, arguments.folder / name) for name in arguments.sites]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
