"""Workers must find their service account, and a local run must not go looking for one.

The only metadata server here is a mock on loopback.
"""

import http.server
import json
import os
import subprocess
import sys
import threading

import pytest


class Metadata(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        account = {"email": "worker@example.com", "scopes": [], "aliases": []}
        body = json.dumps(account | {"access_token": "the-workers-own", "expires_in": 3_600})
        is_plain = self.path.endswith(("project-id", "universe-domain"))
        self.send_response(200)
        self.send_header("Metadata-Flavor", "Google")
        self.send_header("Content-Type", "text/plain" if is_plain else "application/json")
        self.end_headers()
        self.wfile.write(b"googleapis.com" if is_plain else body.encode())

    def log_message(self, *args):
        pass


@pytest.fixture
def worker(tmp_path):
    """Runs Python as on a VM with no key file. Returns its output, and what it asked the server."""
    with http.server.HTTPServer(("127.0.0.1", 0), Metadata) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"127.0.0.1:{server.server_port}"
        env = dict.fromkeys(("GCE_METADATA_HOST", "GCE_METADATA_IP"), address)
        env = os.environ | env | {"CLOUDSDK_CONFIG": str(tmp_path), "HF_HUB_OFFLINE": "1"}
        for name in ("NO_GCE_CHECK", "GOOGLE_APPLICATION_CREDENTIALS"):
            env.pop(name, None)

        def run(script, *arguments):
            command = [sys.executable, "-c", script, *map(str, arguments)]
            return subprocess.check_output(command, env=env, text=True).strip(), server.asked

        yield run
        server.shutdown()


def test_a_local_run_asks_nothing_and_leaves_the_service_account_within_reach(worker, trained):
    script = """
import os, sys
from dsi_t5x.mixture.batches import batches
from dsi_t5x.mixture.task_data import TaskData
from dsi_t5x.app.store.stored_index import StoredIndex
folder = StoredIndex.open(sys.argv[1])
next(batches(TaskData.of(folder), 2, seed=0))
print(os.environ.get("NO_GCE_CHECK"))
"""
    assert worker(script, trained) == ("None", [])


@pytest.mark.t5x
def test_the_caching_job_signs_in_as_the_worker(worker):
    script = """
import dsi_t5x.store.quiet_tensorflow
from apache_beam.internal.gcp import auth
from apache_beam.options.pipeline_options import PipelineOptions
from google.auth.transport.requests import Request
credentials = auth.get_service_credentials(PipelineOptions([])).get_google_auth_credentials()
credentials.refresh(Request())
print(credentials.token)
"""
    assert worker(script)[0] == "the-workers-own"
