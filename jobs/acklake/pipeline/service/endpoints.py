"""`/metrics` and `/healthz`. Both answer from memory, so a scrape never waits for the lake."""

import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from acklake.errors import AcklakeError

Endpoint = Callable[[], tuple[int, str]]


@contextmanager
def listening(host: str, port: int, endpoints: Mapping[str, Endpoint]) -> Iterator[None]:
    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            endpoint = endpoints.get(urlsplit(self.path).path)
            status, text = endpoint() if endpoint else (404, f"There are {' and '.join(endpoints)}.\n")
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
            self.send_header("Content-Length", str(len(body := text.encode())))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

        def handle_error(self, *_: object) -> None:
            """A scraper that hangs up is no news."""

    try:
        server = Server((host, port), Handler)
    except OSError as error:
        raise AcklakeError(f"Cannot listen on {host}:{port}: {error.strerror}. Change --host or --port.") from None
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
