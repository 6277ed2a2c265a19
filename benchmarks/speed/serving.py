"""`dsi sync` and `dsi serve`: python -m benchmarks.speed.serving INDEX FOLDER QUERIES

It needs the load tool wrk, and Linux. It writes and deletes one file in the folder.
"""

import concurrent.futures
import contextlib
import http.client
import itertools
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.parse
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from benchmarks.speed.common.timing import side_by_side
from dsi_t5x import Index
from dsi_t5x.app.cli import options
from dsi_t5x.app.corpus.sources import read_queries
from dsi_t5x.command_line import new_app, run

_DSI = sys.executable, "-m", "dsi_t5x"
_SYNC_SECONDS = 30
_CYCLE = """
paths, n = {}, 0
for line in io.lines(os.getenv("PATHS")) do paths[#paths + 1] = line end
request = function() n = n + 1; return wrk.format(nil, paths[n % #paths + 1]) end
"""

app = new_app()


def _seconds(*arguments: object) -> float:
    began = time.monotonic()
    subprocess.run([*_DSI, *map(str, arguments)], check=True, capture_output=True)
    return time.monotonic() - began


def _path(text: str, k: int = 10) -> str:
    return f"/search?{urllib.parse.urlencode({'q': text, 'k': k})}"


class _Server:
    def __init__(self, pid: int, port: int, texts: list[str]) -> None:
        self._pid, self._port, self._texts = pid, port, texts

    def ask(self, text: str, k: int = 10) -> list[dict[str, Any]]:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self._port)) as connection:
            connection.request("GET", _path(text, k))
            return json.loads(connection.getresponse().read())["hits"]

    def megabytes(self) -> int:
        return (
            int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{self._pid}/status").read_text())[0])
            >> 10
        )

    def load(self, clients: int, seconds: int) -> str:
        """What wrk says of the requests' number, their median, and any errors."""
        with tempfile.TemporaryDirectory() as scratch:
            (script := Path(scratch, "cycle.lua")).write_text(_CYCLE)
            (paths := Path(scratch, "paths")).write_text("\n".join(map(_path, self._texts)))
            command = f"wrk -t1 -c{clients} -d{seconds} --latency --timeout 30 -s {script}".split()
            url, environment = f"http://127.0.0.1:{self._port}", {"PATHS": str(paths)}
            said = subprocess.check_output([*command, url], env=environment, text=True)
        lines = re.findall(
            r"^ *((?:50%|99%|Requests/|Socket|Non-2xx|\d+ req).*)", said, re.MULTILINE
        )
        return "; ".join(" ".join(line.split()) for line in lines)


@contextlib.contextmanager
def _served(index: Path, texts: list[str]) -> Iterator[_Server]:
    began, command = time.monotonic(), [*_DSI, "serve", str(index), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        ready = next(line for line in process.stderr or () if line.startswith("Ready"))
        print(f"Ready after {time.monotonic() - began:.0f} s")
        try:
            yield _Server(process.pid, int(ready.rpartition(":")[2]), texts)
        finally:
            process.terminate()


def _soak(server: _Server, index: Path, folder: Path, texts: list[str], minutes: int) -> None:
    """Each sync replaces the last turn's file with another. A hit must be a file as it is now."""
    checked, wrong, sizes, queries = 0, 0, [], itertools.cycle(texts)
    with concurrent.futures.ThreadPoolExecutor() as threads:
        load = threads.submit(server.load, 16, 60 * minutes)
        for turn in range(60 * minutes // _SYNC_SECONDS):
            ends = time.monotonic() + _SYNC_SECONDS
            (folder / f"turn-{turn - 1}.txt").unlink(missing_ok=True)
            (folder / f"turn-{turn}.txt").write_text(f"The soak test is at turn {turn}.")
            _seconds("sync", index)
            while time.monotonic() < ends:
                for hit in (*server.ask("the soak test's turn"), *server.ask(next(queries))):
                    file, checked = folder / hit["id"], checked + 1
                    wrong += not file.exists() or file.read_text().strip() != hit["text"]
            wrong += server.ask("the soak test's turn")[0]["id"] != f"turn-{turn}.txt"
            sizes.append(server.megabytes())
    (folder / f"turn-{turn}.txt").unlink()
    print(f"With syncs: {load.result()}\n{wrong} wrong of {checked:,} hits. MB after each: {sizes}")


@app.command()
def serving(
    index: options.IndexFolder,
    folder: Annotated[Path, Argument(help="The text files that it was built from.")],
    queries: Annotated[Path, Argument(help="A file of queries.")],
    minutes: Annotated[int, Option(min=0, help="Of load, with a sync every 30 seconds.")] = 10,
) -> None:
    """Time whole commands, then one client beside a call in the process, then sixteen."""
    texts = [query.text for query in read_queries(queries)[:300]]
    for name, command in {"search": ("search", index, texts[0]), "sync": ("sync", index)}.items():
        print(f"dsi {name}: {statistics.median(_seconds(*command) for _ in range(5)):.1f} s")
    for text in "One file.", "One changed file.":
        (extra := folder / "turn--1.txt").write_text(text)
        seconds = _seconds("sync", index)
    print(f"dsi sync, with {extra.name} changed: {seconds:.1f} s")

    [seconds] = side_by_side({"": Index.load(index).search}, texts).values()
    print(f"In the process: {1_000 * seconds:.1f} ms")
    with _served(index, texts) as server:
        for clients in 1, 16:
            print(f"{clients} at once: {server.load(clients, 10)}", flush=True)
        waits: dict[int, int] = {}
        for k, words in itertools.product((1, 11, 300, 1_000), (1, 18, 30, 200)):
            began = time.monotonic()
            server.ask("river " * words, k)
            waits[k] = max(waits.get(k, 0), round(1_000 * (time.monotonic() - began)))
        print(f"The longest first wait at each k, ms: {waits}", flush=True)
        if minutes:
            _soak(server, index, folder, texts, minutes)


if __name__ == "__main__":
    run(app)
