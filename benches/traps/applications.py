"""Real software from Debian's packages, with its default settings but for `nofollow`."""

import http.client
import os
import random
import re
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from model import HOST, NOT_FOUND, Response, Site, prose

ARTICLES = 120
REVISIONS = 4
REPOSITORY = Path(__file__).resolve().parents[2]
COMMIT = "472fbcc"
KEPT_HEADERS = {"Content-Type", "Location", "X-Robots-Tag"}


def run(*command: Any, **options: Any) -> str:
    return str(subprocess.run(command, check=True, capture_output=True, **options).stdout, "utf-8")


def kept(headers: Any) -> dict[str, str]:
    return {name.title(): value for name, value in headers if name.title() in KEPT_HEADERS}


@contextmanager
def php(root: str, **environment: Any) -> Iterator[Callable[[str], Response]]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def answer(path: str) -> Response:
        if path == "/robots.txt":
            return NOT_FOUND
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request("GET", path, headers={"Host": HOST})
        response = connection.getresponse()
        return Response(response.read(), response.status, kept(response.getheaders()))

    command = ["php", "-d", "opcache.enable_cli=1", "-S", f"127.0.0.1:{port}", "-t", root]
    with subprocess.Popen(command, env=os.environ | environment, stderr=subprocess.DEVNULL) as it:
        try:
            while socket.socket().connect_ex(("127.0.0.1", port)):
                assert it.poll() is None, "php did not start"
                time.sleep(0.1)
            yield answer
        finally:
            it.terminate()


def cgi(program: Any, script: str, **environment: Any) -> Callable[[str], Response]:
    def answer(path: str) -> Response:
        path_info, _, query = path.removeprefix(script).partition("?")
        if not path.startswith(script) or re.fullmatch(r"/(robots.txt|cgit\.\w+)", path):
            return NOT_FOUND
        request = {"PATH_INFO": unquote(path_info), "QUERY_STRING": query, "REQUEST_URI": path}
        request |= {"GATEWAY_INTERFACE": "CGI/1.1", "REQUEST_METHOD": "GET", "SCRIPT_NAME": script}
        request |= {"HTTP_HOST": HOST, "SERVER_NAME": HOST, "SERVER_PORT": "80", "PATH": os.defpath}
        output = subprocess.run(program, env=request | environment, capture_output=True).stdout
        head, body = re.split(rb"\r?\n\r?\n", output, maxsplit=1)
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return Response(body, int(headers.get("Status", "200")[:3]), kept(headers.items()))

    return answer


def article(number: int, revision: int) -> str:
    """Each revision adds a paragraph. Both wikis read this markup."""
    others = [(number + 1) % ARTICLES, *random.Random(number).sample(range(ARTICLES), 3)]
    paragraphs = [prose((number, part), 60) for part in range(revision + 1)]
    return "\n\n".join([*paragraphs, "See " + ", ".join(f"[[Article {n}]]" for n in others)])


def matching(expression: str) -> Callable[[str], str | None]:
    return lambda path: (found := re.fullmatch(expression, path)) and found[1]


@contextmanager
def mediawiki(folder: Path) -> Iterator[Site]:
    root, settings = "/usr/share/mediawiki", folder / "LocalSettings.php"

    def maintain(script: str, *arguments: Any) -> None:
        environment = os.environ | {"MW_CONFIG_FILE": str(settings)}
        run("php", f"{root}/maintenance/{script}.php", *arguments, env=environment)

    def page(title: str, texts: list[str], year: int) -> str:
        revisions = "".join(
            f"<revision><timestamp>{year + age}-01-01T00:00:00Z</timestamp><contributor>"
            f"<username>Admin</username></contributor><text>{text}</text></revision>"
            for age, text in enumerate(texts)
        )
        return f"<page><title>{title}</title><ns>0</ns>{revisions}</page>"

    if not settings.exists():
        database = ["--dbtype", "sqlite", "--dbpath", folder, "--confpath", folder]
        where = ["--server", f"http://{HOST}", "--scriptpath", "", "--skins", "Vector"]
        maintain("install", *database, *where, "--pass", "not-a-secret-1", "Trial", "Admin")
        with settings.open("a") as file:
            file.write(f"$wgPingback = false; $wgCacheDirectory = '{folder}'; $wgJobRunRate = 0;")
        pages = [
            page(f"Article {n}", [article(n, revision) for revision in range(REVISIONS)], 2020)
            for n in range(ARTICLES)
        ]
        pages.append(page("Main Page", ["Start at [[Article 0]]."], time.gmtime().tm_year + 1))
        (folder / "dump.xml").write_text(f"<mediawiki>{''.join(pages)}</mediawiki>")
        maintain("importDump", folder / "dump.xml")
        maintain("runJobs")
    with php(root, MW_CONFIG_FILE=settings) as answer:
        yield Site(answer, matching(r"/index.php/Article_(\d+)"), ARTICLES)


@contextmanager
def dokuwiki(folder: Path) -> Iterator[Site]:
    root, data = folder / "root", folder / "data"
    if not root.exists():
        run("cp", "-rL", "/usr/share/dokuwiki", root)
        run("cp", "-rL", "/var/lib/dokuwiki/data", data)
        run("cp", "-rL", "/etc/dokuwiki", folder / "conf")
        (root / "inc/preload.php").write_text(f"<?php define('DOKU_CONF', '{folder}/conf/');")
        # Otherwise it says `nofollow` until a page is five days old.
        settings = f"<?php $conf['savedir'] = '{data}'; $conf['indexdelay'] = 0;"
        (folder / "conf/local.php").write_text(settings)
        for revision in range(REVISIONS):
            texts = {f"article_{n}": article(n, revision) for n in range(ARTICLES)}
            texts["start"] = "Start at [[Article 0]]."
            saves = "".join(f"saveWikiText('{id}', '{text}', '');" for id, text in texts.items())
            script = f"<?php define('NOSESSION', 1); require '{root}/inc/init.php'; {saves}"
            run("php", input=script.encode())
            time.sleep(1)  # A revision is named by its second.
    with php(str(root)) as answer:
        yield Site(answer, matching(r"/doku.php\?id=article_(\d+)"), ARTICLES, "/doku.php")


def clone(folder: Path) -> tuple[Path, set[str], set[str]]:
    """This repository as it was at `COMMIT`, its files and its commits."""
    bare = folder / "seenlog.git"
    if not bare.exists():
        run("git", "init", "--bare", "--initial-branch=main", bare)
        run("git", "-C", REPOSITORY, "push", "--no-verify", bare, f"{COMMIT}:refs/heads/main")
    files = run("git", "-C", bare, "ls-tree", "-r", "--name-only", "main").splitlines()
    return bare, set(files), set(run("git", "-C", bare, "rev-list", "main").split())


def query_of(path: str) -> dict[str, str]:
    return dict(parse_qsl(urlsplit(path).query.replace(";", "&")))


@contextmanager
def cgit(folder: Path) -> Iterator[Site]:
    bare, files, commits = clone(folder)
    # By default each page says `nofollow`, and a crawl ends at the first.
    (folder / "cgitrc").write_text(f"robots=\nvirtual-root=/\nrepo.url=seenlog\nrepo.path={bare}\n")

    def identify(path: str) -> str | None:
        where, commit = unquote(urlsplit(path).path), query_of(path).get("id")
        if where == "/seenlog/commit/":
            return commit if commit in commits else None
        name = where.removeprefix("/seenlog/tree/")
        return name if name in files and commit is None else None

    answer = cgi("/usr/lib/cgit/cgit.cgi", "", CGIT_CONFIG=folder / "cgitrc")
    yield Site(answer, identify, len(files | commits))


@contextmanager
def gitweb(folder: Path) -> Iterator[Site]:
    _, files, commits = clone(folder)
    (folder / "gitweb.conf").write_text(f"$projectroot = '{folder}';")
    head = run("git", "-C", REPOSITORY, "rev-parse", COMMIT).strip()

    def identify(path: str) -> str | None:
        query = query_of(path)
        if query.get("a") in ("commit", "commitdiff") and query.get("h") in commits:
            return query["h"]
        is_at_head = query.get("hb", "HEAD") in ("HEAD", "refs/heads/main", head)
        return query["f"] if query.get("a") == "blob" and is_at_head and "f" in query else None

    program = "/usr/share/gitweb/gitweb.cgi"
    gitweb = cgi(program, "/gitweb.cgi", GITWEB_CONFIG=folder / "gitweb.conf")

    def answer(path: str) -> Response:
        # It has no setting for this.
        response = gitweb(path)
        response.body = response.body.replace(b'content="index, nofollow"', b'content="index"')
        return response

    yield Site(answer, identify, len(files | commits), "/gitweb.cgi")


@contextmanager
def fossil(folder: Path) -> Iterator[Site]:
    bare, _, _ = clone(folder)
    database, script = folder / "seenlog.fossil", folder / "fossil.cgi"
    environment = {"FOSSIL_HOME": str(folder), "USER": "admin"}

    def ask(*arguments: Any, **options: Any) -> str:
        return run("fossil", *arguments, env=os.environ | environment, **options)

    if not database.exists():
        history = subprocess.check_output(["git", "-C", bare, "fast-export", "main"])
        ask("import", "--git", database, input=history)
        # Otherwise only a browser that runs scripts is shown any links.
        ask("user", "capabilities", "nobody", "ghjor", "-R", database)
        ask("settings", "auto-hyperlink", "0", "-R", database)
        script.write_text(f"repository: {database}\n")
    query = "SELECT uuid FROM event JOIN blob ON objid = rid WHERE type = 'ci'"
    commits = {line.strip("'")[:10] for line in ask("sql", "-R", database, query).split()}

    def identify(path: str) -> str | None:
        found = re.fullmatch(r"/code/(?:info|ci|vinfo)/(\w{10})\w*", path)
        return found[1] if found and found[1] in commits else None

    answer = cgi(["fossil", "cgi", script], "/code", **environment)
    yield Site(answer, identify, len(commits), "/code/timeline")


APPLICATIONS = {site.__name__: site for site in (mediawiki, dokuwiki, cgit, gitweb, fossil)}
