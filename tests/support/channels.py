"""A real mail server and a webhook's receiver, as fixtures."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.mailpit import Mailpit


@pytest.fixture(scope="session")
def _mail_server(tmp_path_factory):
    with Mailpit(tmp_path_factory.mktemp("mailpit"), "starttls", accepts="@example.com$") as server:
        yield server


@pytest.fixture
def mailpit(_mail_server):
    """Empty. It demands STARTTLS and a login, and refuses recipients outside example.com."""
    _mail_server.clear()
    return _mail_server


class _Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        content = self.rfile.read(int(self.headers["Content-Length"]))
        status, retry_after = self.server.answers.pop(0) if self.server.answers else (self.server.status, None)
        status = 413 if len(content) > self.server.most_bytes else status
        if status == 200:
            self.server.bodies.append(json.loads(content))
            self.server.logins.append(self.headers["Authorization"])
        self._answer(status, retry_after)

    def do_GET(self):
        self._answer(200)

    def _answer(self, status, retry_after=None):
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        if retry_after is not None:
            self.send_header("Retry-After", retry_after)
        self.end_headers()
        self.wfile.write(self.server.reply)

    def log_message(self, *_):
        pass


@pytest.fixture
def hook():
    """A webhook's receiver. It keeps `bodies` while its `status` is 200.

    It first gives its `answers`, which are pairs of a status and a Retry-After.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), _Receiver) as server:
        server.bodies, server.logins, server.status = [], [], 200
        server.answers, server.most_bytes, server.reply = [], float("inf"), b""
        server.url = f"http://127.0.0.1:{server.server_port}/hook-secret"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
