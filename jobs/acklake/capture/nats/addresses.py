"""URLs of servers, with their credentials set apart, and what to say when one cannot be reached."""

import asyncio
import errno
import os
import re
import socket
import ssl
from dataclasses import dataclass, field, replace
from urllib.parse import unquote, urlsplit

from acklake.errors import AcklakeError
from acklake.text.logins import safe_to_show

_SCHEME = re.compile(r"\s*[a-z][a-z0-9+.-]*://", re.IGNORECASE)
_ENDPOINT = re.compile(r"/(jsz|varz|healthz|raftz|connz|routez|accountz|streaming(/\w*)?)$")
_FORMS = "Write http://HOST:8222 for a monitoring port, or nats://HOST:4222 for the system account."


@dataclass(frozen=True)
class Address:
    url: str  # without credentials, endpoint or query: safe to store and to show
    user: str | None = field(default=None, repr=False)  # alone, it is a token
    password: str | None = field(default=None, repr=False)
    streaming: bool = False  # the URL asked for /streaming
    ip: str | None = None  # which of them it stands for, where its host name leads to several servers

    @property
    def place(self) -> str:
        """What to call its server while that does not answer."""
        return f"{self.url} at {self.ip}" if self.ip else self.url

    @property
    def is_http(self) -> bool:
        return self.url.startswith("http")


def is_url(text: str) -> bool:
    return bool(_SCHEME.match(text))


def parse_addresses(text: str, default_scheme: str | None = None) -> list[Address]:
    """One URL, or several with commas between them as the NATS CLI takes them."""
    # A comma in a password is followed by an @ before any new URL starts.
    pieces = re.split(rf",(?={_SCHEME.pattern})", text, flags=re.IGNORECASE)
    urls = [url.strip() for piece in pieces for url in re.split(r",(?!.*@)", piece, flags=re.DOTALL) if url.strip()]
    if default_scheme:
        urls = [url if is_url(url) else f"{default_scheme}://{url}" for url in urls]
    addresses = []
    for url in urls or [text]:
        try:
            addresses.append(_parse(url))
        except ValueError:
            # The piece may be the start of a password, so only the whole text can be made safe.
            shown = safe_to_show(text if "@" in text else url, is_address=True)
            escaping = " In a password, write / as %2F, # as %23, ? as %3F and a comma as %2C." if "@" in text else ""
            raise AcklakeError(f"{shown!r} is not a URL of a NATS server. {_FORMS}{escaping}") from None
    return addresses


async def each_server(address: Address) -> list[Address]:
    """A monitoring port for each IP address that its name has now. A server with both kinds counts once."""
    if not address.is_http:  # any one client port reaches them all
        return [address]
    host = urlsplit(address.url).hostname
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    ips = {str(place[0]) for *_, place in found}
    ips = {ip for ip in ips if ":" not in ip} or ips
    return [replace(address, ip=ip) for ip in sorted(ips)] if len(ips) > 1 else [address]


def connection_problem(error: BaseException) -> str:
    """Cause and fix, in our own words: a library's message may quote a URL with its password."""
    cause = error.__cause__ or error
    if isinstance(cause, ssl.SSLCertVerificationError):
        return f"its TLS certificate is not trusted ({cause.verify_message}); check the host name and --tlsca"
    if isinstance(cause, ssl.SSLError):
        return f"TLS failed ({cause.reason}); check that the port speaks TLS, and --tlscert and --tlskey"
    if isinstance(cause, socket.gaierror):
        return "the host name is not known; check the URL"
    if isinstance(cause, OSError) and cause.errno and cause.errno not in (errno.ECONNRESET, errno.EPIPE):
        return f"{os.strerror(cause.errno).lower()}; check that the server runs and listens on this port"
    return "the server closed the connection; check the port, the login, and whether it needs a client certificate"


def _parse(url: str) -> Address:
    parts = urlsplit(url)
    host, port = parts.hostname, parts.port
    # An @ after the host means that a password with a / or a # was taken for the host.
    if not host or "@" in parts.path + parts.query + parts.fragment or not re.fullmatch(r"[\w.:%-]+", host):
        raise ValueError
    host.encode("idna")
    if parts.scheme not in ("http", "https", "nats", "tls"):
        raise ValueError
    path = parts.path.rstrip("/")
    base = _ENDPOINT.sub("", path)
    if parts.scheme in ("nats", "tls"):
        port, base = port or 4222, ""
    place = (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")
    user, password = (part and unquote(part) for part in (parts.username, parts.password))
    return Address(f"{parts.scheme}://{place}{base}", user, password, path.startswith(f"{base}/streaming"))
