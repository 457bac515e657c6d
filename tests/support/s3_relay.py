"""TLS with a private CA in front of the S3 server. It notes the requests, and can hold one back or lose its reply."""

import re
import selectors
import socket
import ssl
import threading
from contextlib import suppress
from dataclasses import dataclass

import trustme

REQUEST = re.compile(rb"([A-Z]+ \S+) HTTP/1.1\r\n")


@dataclass
class Request:
    line: str
    head: str
    status: int | None = None


class S3Relay:
    def __init__(self, s3, folder):
        authority = trustme.CA()
        self.ca_bundle = folder / "ca-bundle.pem"
        self.ca_bundle.write_bytes(b"# Ours is second.\n" + trustme.CA().cert_pem.bytes() + authority.cert_pem.bytes())
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(self._tls)
        self._server = ("127.0.0.1", s3.ports["s3"])
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.endpoint = f"https://127.0.0.1:{self._listener.getsockname()[1]}"
        self.requests = []
        # Each is a pattern for a request's line, and is used once.
        self.hold = self.lose_reply = None
        self.holding, self.go_on = threading.Event(), threading.Event()

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.go_on.set()
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(self._listener.accept()[0],), daemon=True).start()

    def _serve(self, plain):
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with (
            suppress(OSError),
            self._tls.wrap_socket(plain, server_side=True) as client,
            socket.create_connection(self._server) as server,
        ):
            server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._pump(client, server)

    def _pump(self, client, server):
        request = None
        with selectors.DefaultSelector() as both:
            for side in (client, server):
                both.register(side, selectors.EVENT_READ)
            while True:
                side = both.select()[0][0].fileobj
                if not (data := side.recv(1 << 20)):
                    return
                if side is client and (found := REQUEST.match(data)):
                    request = Request(found[1].decode(), data.partition(b"\r\n\r\n")[0].decode())
                    self.requests.append(request)
                    if self.hold and re.search(self.hold, request.line):
                        self.hold = None
                        self.holding.set()
                        self.go_on.wait()
                elif side is server and (found := re.match(rb"HTTP/1.1 ([2-5]\d\d)", data)):
                    request.status = int(found[1])
                    if self.lose_reply and re.search(self.lose_reply, request.line):
                        self.lose_reply = None
                        return
                (server if side is client else client).sendall(data)
