import asyncio
import concurrent.futures
import contextlib
import http.client
import json
import os
import queue
import shutil
import socket
import subprocess
import sys
import threading

import jax
import mcp
import pytest

from dsi_t5x import Index
from dsi_t5x.app.search.filters import Filter
from dsi_t5x.app.search.snapshot import Snapshot
from dsi_t5x.app.serving import searcher
from dsi_t5x.store.manifest import MANIFEST
from tests.dummies import TOPICS, build_pag
from tests.serving.browser import PHONE, chromium, overflows

HOSTILE = '"></title><script>document.title = "taken"</script><img src=x> {{ 7 * 7 }} lava'
ROWS = [{"id": name, "text": text, "team": name[0]} for name, text in TOPICS.items()]
MANUAL = "\n".join([*[TOPICS["violin"]] * 12, "Set max_retries to 7.", *[TOPICS["violin"]] * 12])
TOKEN = {"Authorization": "Bearer sesame"}


@pytest.fixture(scope="module")
def folder(shared_folder, tmp_path_factory):
    rows = [
        *ROWS,
        {"id": "<b>odd", "text": HOSTILE, "title": HOSTILE},
        {"id": "guides/manual", "text": MANUAL},
    ]
    built = shared_folder("served", lambda out: build_pag(rows, out, ["Tasks.query_length = 12"]))
    return shutil.copytree(built, tmp_path_factory.mktemp("served") / "index")


@contextlib.contextmanager
def serving(folder, setup):
    program = f"{setup}; from dsi_t5x.app.cli.commands import main; main()"
    command = [sys.executable, "-c", program, "serve", folder, "--port", "0", "--token", "sesame"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            ready = next(n for n in server.stderr if n.startswith("Ready at http://127.0.0.1:"))
            yield server, int(ready.rpartition(":")[2])
        finally:
            server.kill()


@pytest.fixture(scope="module")
def port(folder):
    with serving(folder, "from dsi_t5x.app.serving import connections as c; c._SECONDS = 2") as (
        _,
        port,
    ):
        yield port


def stalled(port):
    """Connections that stop before their request, in its headers and in its body."""
    start = b"POST /search HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer sesame\r\n"
    for sent in [b"", start, start + b"Content-Length: 9\r\n\r\n{"] * 14:
        connection = socket.create_connection(("127.0.0.1", port), timeout=60)
        connection.sendall(sent)
        yield connection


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


def test_passages_cosines_and_hits_without_their_documents(port, folder):
    expected = Index.load(folder).search("bow strings", 4, under="guides", passages=True)
    hits = ask(port, "/search?q=bow+strings&k=4&under=guides&passages=true&text=false")[1]["hits"]
    assert [hit["id"] for hit in hits].count("guides/manual") > 1
    assert [(h["passage"]["start"], h["cosine"], "text" in h) for h in hits] == [
        (hit.passage.start, pytest.approx(hit.cosine, abs=1e-4), False) for hit in expected
    ]
    assert "the query is cut" in ask(port, "/search", {"q": "lava " * 200})[1]["notes"][0]


def test_no_request_compiles(folder):
    unspaced = "".join(map(chr, range(0x4E00, 0x4E00 + 4_096)))
    texts = [*("lava " * n for n in (1, 17, 30, 50, 800)), *(unspaced[:n] for n in (600, 4_096))]
    filters = Filter(), Filter.of(None, "guides")
    asked = [(t, k, f, f == filters[0]) for k in (1, 40, 1_000) for f in filters for t in texts]
    asked += [(text, 1, Filter(), False) for text in ["lava", "ash", texts[4], texts[4]] * 4]
    jax.clear_caches()
    with contextlib.closing(searcher.Searcher(str(folder))) as own:
        compiled = []
        listener = lambda event, *_, **__: "/compile/" in event and compiled.append(event)
        jax.monitoring.register_event_duration_secs_listener(listener)
        futures = [own.submit(searcher.Asked(*one)) for one in asked]
        assert all(future.result().hits for future in futures)
        jax.monitoring.unregister_event_duration_listener(listener)
    assert not compiled


def test_stalled_connections_are_ended(port):
    for connection in list(stalled(port)):
        with connection, contextlib.suppress(ConnectionResetError):
            assert connection.recv(1) == b""
    assert ask(port, "/health")[0] == 200


def test_stalled_connections_do_not_keep_it_from_stopping(folder):
    setup = "from dsi_t5x.app.serving import connections as c, searcher as s; c._SECONDS = 600"
    with serving(folder, f"{setup}; s._warmed = lambda own: own") as (server, port):
        connections = list(stalled(port))
        assert ask(port, "/health")[0] == 200
        server.terminate()
        assert server.communicate(timeout=60)[1] == ""
    for connection in connections:
        connection.close()


def test_what_it_refuses(port):
    for status, *request in [
        (200, "/health", None, {}),
        (401, "/search?q=a", None, {}),
        (401, "/search?q=a", None, {"Authorization": "Basic \xff"}),
        (400, "/health", None, {"Host": "rebound.example"}),
        (400, "/search?q=+"),
        (400, "/search?q=a&where=size%3D3"),
        (400, "/search?q=a&under=nowhere"),
        (400, "/search", {"q": "a", "where": {"team": {"$gte": "d"}}}),
        (422, "/search?q=a&k=1001"),
        (422, "/search", {"q": "a", "top_k": 3}),
        (422, "/search", {"q": "\ud800"}),
        (413, "/search", {"q": "a" * 70_000}),
        (422, "/search?q=a&top_k=3"),
        (404, "/nowhere"),
        (405, "/search", None, TOKEN, "DELETE"),
    ]:
        assert ask(port, *request)[0] == status, request


def test_it_follows_a_changed_index_and_never_returns_what_was_removed(port, folder):
    found = lambda text: [hit["id"] for hit in ask(port, "/search", {"q": text})[1]["hits"]]
    Index.load(folder).add({"tea": "Steep oolong."})
    assert any(found("oolong")[0] == "tea" for _ in range(20_000))
    Index.load(folder).remove("tea")
    assert "tea" not in found("oolong")


def test_while_a_change_is_prepared_the_answers_say_so(folder, tmp_path, monkeypatch):
    copy, released = shutil.copytree(folder, tmp_path / "index"), threading.Event()
    monkeypatch.setattr(Snapshot, "warm_up", lambda *_: None)
    with contextlib.closing(searcher.Searcher(str(copy))) as own:
        monkeypatch.setattr(Snapshot, "warm_up", lambda *_: released.wait())
        Index.load(copy).remove("desert")
        Index.load(copy).add({"comet": "It is back in May."})
        allowed = Filter.of({"id": ["desert", "comet"]}, None)
        future = own.submit(searcher.Asked("camels", 2, allowed))
        concurrent.futures.wait([future])
        released.set()
    assert [hit.text for hit in future.result().hits] == [TOPICS["comet"]]
    assert "the index is being updated" in future.result().notes[0]


def test_a_damaged_index_is_noted_each_time_and_the_last_one_answers(folder, tmp_path, monkeypatch):
    manifest, notes = shutil.copytree(folder, tmp_path / "index") / MANIFEST, queue.Queue()
    whole = manifest.read_bytes()
    monkeypatch.setattr(Snapshot, "warm_up", lambda *_: None)
    monkeypatch.setattr(Snapshot, "search", lambda _, texts, *__, **___: [[] for _ in texts])
    monkeypatch.setattr(searcher.console, "note", notes.put)
    with contextlib.closing(searcher.Searcher(str(manifest.parent))) as own:
        for _ in range(2):
            manifest.write_bytes(whole[:-9])
            assert "the last one stays" in notes.get(timeout=20)
            assert own.submit(searcher.Asked("a", 1, Filter())).result().hits == []
            manifest.write_bytes(whole)
            own._look()


def test_too_many_waiting_queries_are_refused_at_once(folder, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(Snapshot, "warm_up", lambda *_: None)
    monkeypatch.setattr(
        Snapshot, "search", lambda _, texts, *__, **___: released.wait() and [[] for _ in texts]
    )
    own, futures = searcher.Searcher(str(folder)), []
    with pytest.raises(queue.Full):
        futures.extend(own.submit(searcher.Asked("a", 1, Filter())) for _ in range(200))
    released.set()
    assert [future.result().hits for future in futures] == [[]] * len(futures)
    assert len(futures) >= searcher.MOST_WAITING
    own.close()


def test_the_page_in_a_browser(port, folder, dsi):
    with chromium() as browser:
        page = browser.new_page(http_credentials={"username": "me", "password": "sesame"})
        page.set_viewport_size(PHONE)

        def search(**fields):
            for label, value in fields.items():
                page.get_by_label(label.replace("_", " ")).fill(value)
            with page.expect_navigation():
                page.get_by_role("button").click()
            assert not overflows(page)
            return page.locator(".place bdi").all_inner_texts()

        page.goto(f"http://localhost:{port}/")
        assert page.inner_text("h1") == "index 14 documents"
        assert "Type a question" in page.inner_text("body")
        assert len(search(Query=HOSTILE)) == 10
        assert (page.title(), page.input_value("[name=q]")) == (f"{HOSTILE}: index", HOSTILE)
        first = page.locator("li").first
        assert first.locator("h2").inner_text() == HOSTILE
        assert first.locator(".excerpt").inner_text() in HOSTILE
        assert "script" in first.locator("mark").all_inner_texts()
        assert page.locator("script, img, b").count() == 0
        first.get_by_role("link").click()
        assert page.inner_text(".document") == HOSTILE

        found = search(Query="lava", Hits="2", With_field="team=c")
        assert found == [h["id"] for h in ask(port, "/search?q=lava&k=2&where=team=c")[1]["hits"]]
        assert (len(found), search(In_folder="guides")) == (2, [])
        assert "No document passes the filter.\n\nNothing was found." in page.inner_text("body")
        assert search(In_folder="nowhere") == []
        assert "No document is in the folder" in page.get_by_role("alert").inner_text()

        search(Query="max_retries", In_folder="guides", With_field="")
        heading, *lines = dsi("search", folder, "max_retries", "--under=guides")[1].splitlines()
        assert page.inner_text(".place") == heading.split()[1] == "guides/manual:13"
        assert page.inner_text(".excerpt").split() == " ".join(lines).replace("*", "").split()
        page.locator("li a").click()
        assert page.inner_text(".document") == MANUAL
        assert "Set max_retries to 7." in page.inner_text("#excerpt")

        page = browser.new_page(http_credentials={"username": "me", "password": "wrong"})
        assert page.goto(f"http://localhost:{port}/document?id=desert").status == 401
        assert "The token is missing or wrong" in page.get_by_role("alert").inner_text()
        assert not any(word in page.content() for word in ("camels", "14 documents"))


@contextlib.contextmanager
def signed_in(port, address, **options):
    with chromium() as browser:
        user = {"username": "me", "password": "sesame"}
        page = browser.new_page(http_credentials=user, viewport=PHONE, **options)
        page.goto(f"http://localhost:{port}{address}")
        yield page


def test_a_shared_address_leads_to_a_document_and_back(port):
    with signed_in(port, "/?q=bow+%26+lava&k=2&where=team%3Dv&passages=true&utm_source=x") as page:
        hits = page.locator("li").all_inner_texts()
        assert page.locator(".fields").all_inner_texts() == ["team=v"] * 2
        page.locator("li a").first.click()
        page.goto(page.url.replace("#", "&utm_source=x#"))
        assert (page.input_value("[name=q]"), page.inner_text(".fields")) == (
            "bow & lava",
            "team=v",
        )
        assert page.is_checked("[name=passages]")
        page.get_by_role("link", name="Back to the hits").click()
        assert page.locator("li").all_inner_texts() == hits


def test_a_lost_browser_gets_a_form_that_works(port):
    with signed_in(port, "/old/place") as page:
        assert "nothing at this address" in page.get_by_role("alert").inner_text()
        page.get_by_label("Query").fill("bow")
        page.get_by_label("In folder").fill("/Guides ")
        with page.expect_navigation():
            page.get_by_role("button").click()
        assert page.locator(".place bdi").all_inner_texts() == ["guides/manual"]


def test_a_long_paste_is_not_cut(port):
    with signed_in(port, "/") as page:
        page.get_by_label("Query").focus()
        page.keyboard.insert_text(paste := "lava " * 819 + "ab")
        page.keyboard.press("Enter")
        assert page.input_value("[name=q]") == paste
        assert "over 4,096 characters" in page.get_by_role("alert").inner_text()
        page.keyboard.press("Backspace")
        with page.expect_navigation():
            page.keyboard.press("Enter")
        assert (page.locator("li").count(), page.get_by_role("alert").count()) == (10, 0)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_placeholders_have_the_contrast_that_wcag_asks(port, scheme):
    with signed_in(port, "/", color_scheme=scheme) as page:
        colours = page.get_by_label("In folder").evaluate(
            "e => [getComputedStyle(e, '::placeholder').color, getComputedStyle(e).backgroundColor]"
        )
    greys = sorted(int(own.removeprefix("rgb(").split(",")[0]) / 255 for own in colours)
    dark, light = (((grey + 0.055) / 1.055) ** 2.4 + 0.05 for grey in greys)
    assert light / dark > 4.5


def test_a_link_from_before_an_edit_marks_no_unrelated_text(port, folder):
    index, filler = Index.load(folder), " ".join([TOPICS["chess"]] * 6)
    with signed_in(port, "/?q=max_retries&under=guides") as page:
        page.locator("li a").click()
        try:
            index.add({"guides/manual": f"{filler}\n{MANUAL}"})
            page.reload()
            assert page.inner_text("#excerpt").startswith("Set max_retries to 7.")
            index.add({"guides/manual": filler * 4})
            page.reload()
            assert page.inner_text("#excerpt") == ""
        finally:
            index.add({"guides/manual": MANUAL})
    assert any("notes" not in ask(port, "/search?q=lava")[1] for _ in range(20_000))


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
                await client.call_tool("search", {"query": "bow " * 200, "passages": True}),
                await client.call_tool("search", {"query": "a", "where": {"team": {"$gte": 1}}}),
                await client.call_tool("search", {"query": "a", "under": "nowhere"}),
            ]

    listed, found, read, missing, long, operator, nowhere = asyncio.run(session())
    assert [tool.name for tool in listed.tools] == ["search", "read_document"]
    [hit] = found.structured_content["hits"]
    assert (hit["id"], hit["passage"]["text"]) == ("desert", TOPICS["desert"])
    assert (read.structured_content["text"], read.structured_content["next_start"]) == ("rain", 11)
    assert -1 < hit["cosine"] < 1
    assert [hit["id"] for hit in long.structured_content["hits"]].count("guides/manual") > 1
    assert "the query is cut" in long.structured_content["notes"][0]
    refusals = {
        "there is no document": missing,
        "only ask for a value": operator,
        "in the folder": nowhere,
    }
    assert all(own.is_error and words in own.content[0].text for words, own in refusals.items())
