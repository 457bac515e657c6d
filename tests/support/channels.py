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
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.server.status == 200:
            self.server.bodies.append(body)
            self.server.logins.append(self.headers["Authorization"])
        self._answer(self.server.status)

    def do_GET(self):
        self._answer(200)

    def _answer(self, status):
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def hook():
    """A webhook's receiver. It keeps `bodies` while its `status` is 200."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Receiver) as server:
        server.bodies, server.logins, server.status = [], [], 200
        server.url = f"http://127.0.0.1:{server.server_port}/hook-secret"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
