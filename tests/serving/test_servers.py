import asyncio
import concurrent.futures
import contextlib
import http.client
import json
import os
import queue
import shutil
import subprocess
import sys
import threading
import urllib.parse

import mcp
import pytest

from dsi_t5x import Index
from dsi_t5x.search.filters import Filter
from dsi_t5x.search.snapshot import Snapshot
from dsi_t5x.serving import searcher
from dsi_t5x.store.manifest import MANIFEST
from tests.dummies import TOPICS, build_pag

HOSTILE = '"></title><script>document.title = "taken"</script><img src=x> {{ 7 * 7 }} lava'
ROWS = [{"id": name, "text": text, "team": name[0]} for name, text in TOPICS.items()]
TOKEN = {"Authorization": "Bearer sesame"}


@pytest.fixture(scope="module")
def folder(shared_folder, tmp_path_factory):
    rows = [*ROWS, {"id": "<b>odd", "text": HOSTILE, "title": HOSTILE}]
    built = shared_folder("served", lambda out: build_pag(rows, out, ["Tasks.query_length = 12"]))
    return shutil.copytree(built, tmp_path_factory.mktemp("served") / "index")


@pytest.fixture(scope="module")
def port(folder):
    command = [sys.executable, "-m", "dsi_t5x", "serve", folder, "--port", "0", "--token", "sesame"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        ready = next(
            line for line in server.stderr if line.startswith("Ready at http://127.0.0.1:")
        )
        yield int(ready.rpartition(":")[2])
        server.terminate()


def ask(port, path, body=None, headers=TOKEN, method=None):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    content = body and json.dumps(body)
    connection.request(
        method or ("POST" if body else "GET"),
        path,
        content,
        headers | {"Content-Type": "application/json"},
    )
    response = connection.getresponse()
    return response.status, json.loads(response.read())


def test_it_answers_as_the_api_does_alone_and_in_batches(port, folder):
    index, texts = Index.load(folder), list(TOPICS.values()) * 3
    with concurrent.futures.ThreadPoolExecutor(16) as threads:
        answers = list(
            threads.map(lambda t: ask(port, "/search", {"q": t, "k": len(t) % 4 + 1})[1], texts)
        )
    for text, answer in zip(texts, answers, strict=True):
        assert [hit["id"] for hit in answer["hits"]] == [
            h.id for h in index.search(text, len(text) % 4 + 1)
        ]
    _, filtered = ask(port, "/search?q=zzyzx&where=team%3Dv&where=team%3Dg")
    assert filtered == ask(port, "/search", {"q": "zzyzx", "where": {"team": ["v", "g"]}})[1]
    assert {hit["id"] for hit in filtered["hits"]} == {"volcano", "violin", "glacier"}
    assert "no word of the query" in filtered["notes"][0]
    assert set(ask(port, "/openapi.json")[1]["paths"]["/search"]) == {"get", "post"}


def test_what_it_refuses(port):
    for status, *request in [
        (200, "/health", None, {}),
        (401, "/search?q=a", None, {}),
        (401, "/search?q=a", None, {"Authorization": "Basic \xff"}),
        (400, "/health", None, {"Host": "rebound.example"}),
        (400, "/search?q=+"),
        (400, "/search?q=a&where=size%3D3"),
        (422, "/search?q=a&k=1001"),
        (422, "/search", {"q": "a", "top_k": 3}),
        (422, "/search", {"q": "\ud800"}),
        (413, "/search", {"q": "a" * 70_000}),
        (405, "/search", None, TOKEN, "DELETE"),
    ]:
        assert ask(port, *request)[0] == status, request


def test_it_follows_a_changed_index_and_never_returns_what_was_removed(port, folder):
    found = lambda text: [hit["id"] for hit in ask(port, "/search", {"q": text})[1]["hits"]]
    Index.load(folder).add({"tea": "Steep oolong."})
    assert any(found("oolong")[0] == "tea" for _ in range(20_000))
    Index.load(folder).remove("tea")
    assert "tea" not in found("oolong")


def test_a_damaged_index_is_noted_each_time_and_the_last_one_answers(folder, tmp_path, monkeypatch):
    manifest, notes = shutil.copytree(folder, tmp_path / "index") / MANIFEST, queue.Queue()
    whole = manifest.read_bytes()
    monkeypatch.setattr(Snapshot, "warm_up", lambda *_: None)
    monkeypatch.setattr(Snapshot, "search", lambda _, texts, *__: [[] for _ in texts])
    monkeypatch.setattr(searcher.console, "note", notes.put)
    with contextlib.closing(searcher.Searcher(str(manifest.parent))) as own:
        for _ in range(2):
            manifest.write_bytes(whole[:-9])
            assert "the last one stays" in notes.get(timeout=20)
            assert own.submit(searcher.Asked("a", 1, Filter())).result() == {"hits": []}
            manifest.write_bytes(whole)
            own._look()


def test_too_many_waiting_queries_are_refused_at_once(folder, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(Snapshot, "warm_up", lambda *_: None)
    monkeypatch.setattr(
        Snapshot, "search", lambda _, texts, *__: released.wait() and [[] for _ in texts]
    )
    own, futures = searcher.Searcher(str(folder)), []
    with pytest.raises(queue.Full):
        futures.extend(own.submit(searcher.Asked("a", 1, Filter())) for _ in range(200))
    released.set()
    assert [future.result() for future in futures] == [{"hits": []}] * len(futures)
    assert len(futures) >= searcher.MOST_WAITING
    own.close()


def test_the_page_in_a_browser(port):
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("there is no Chromium on the path")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(http_credentials={"username": "me", "password": "sesame"})
        page.goto(f"http://localhost:{port}/")
        page.get_by_label("Query").fill(HOSTILE)
        page.get_by_role("button").click()
        page.wait_for_url(lambda url: HOSTILE in urllib.parse.unquote_plus(url))
        assert (page.title(), page.input_value("input")) == (f"{HOSTILE}: DSI search", HOSTILE)
        first = page.locator("li").first
        assert first.locator("h2").inner_text() == HOSTILE
        assert first.locator(".passage").inner_text() in HOSTILE
        assert "script" in first.locator("mark").all_inner_texts()
        assert first.locator("code").inner_text().endswith("...")
        assert page.locator("script, img, b").count() == 0


def test_an_assistant_searches_and_reads_through_the_sdks_client(folder):
    async def session():
        arguments = ["-m", "dsi_t5x", "mcp", str(folder)]
        server = mcp.StdioServerParameters(
            command=sys.executable, args=arguments, env=dict(os.environ)
        )
        async with mcp.Client(server) as client:
            return [
                await client.list_tools(),
                await client.call_tool("search", {"query": "camels", "where": {"team": "d"}}),
                await client.call_tool("read_document", {"id": "desert", "start": 7, "length": 4}),
                await client.call_tool("read_document", {"id": "../manifest.json"}),
            ]

    listed, found, read, missing = asyncio.run(session())
    assert [tool.name for tool in listed.tools] == ["search", "read_document"]
    [hit] = found.structured_content["hits"]
    assert (hit["id"], hit["passage"]["text"]) == ("desert", TOPICS["desert"])
    assert (read.structured_content["text"], read.structured_content["next_start"]) == ("rain", 11)
    assert missing.is_error
    assert "there is no document" in missing.content[0].text
