"""A client for Prometheus' HTTP API. It asks only the given server: it follows no redirect, and uses no proxy."""

import base64
import http.client
import json
import re
import time
import warnings
import zlib
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit

import numpy as np
from numpy.typing import NDArray

from acklake.capture.nats.addresses import Address, connection_problem, parse_addresses
from acklake.capture.nats.login import tls_context
from acklake.errors import AcklakeError
from acklake.settings import Login
from acklake.settings.references import secret
from acklake.text.logins import safe_to_show
from acklake.text.words import plain

Times = NDArray[np.int64]  # milliseconds since 1970, ascending
Values = NDArray[np.float64]

TIMEOUT_S = 150  # a server gives a query two minutes
MOST_BYTES = 256 << 20
PAUSES_S = (1, 5, 20)
SHORTEST_MS = 10_000
_USE_THE_API = "Give the URL under which it serves /api/v1/query, such as http://HOST:9090"
_PAGES = re.compile(r"/(api/v1(/.*)?|graph|query)$")
_SAMPLES = re.compile(rb'"values"\s*:\s*(\[[^{}]*\])')
_A_LIMIT = re.compile(r"too many|too large|limit|exceed|more than|timed out|timeout", re.IGNORECASE)


@dataclass(frozen=True)
class Access:
    token: str | None = field(default=None, repr=False)
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    ca: str | None = None
    tenant: str | None = None


class Samples(NamedTuple):
    labels: Mapping[str, str]
    times: Times
    values: Values


class TooMuch(AcklakeError):
    """A shorter query may be answered."""


class Prometheus:
    def __init__(self, url: str, access: Access) -> None:
        address = _address(url)
        self.url = _PAGES.sub("", address.url)
        self._tls = tls_context(Login(ca=access.ca)) if self.url.startswith("https") else None
        user, password = (address.user, address.password) if address.user else (access.user, access.password)
        token, password = secret("token", access.token), password if address.user else secret("password", password)
        if token and user:
            raise AcklakeError("Give either a token or a user and a password.")
        basic = user and base64.b64encode(f"{user}:{password or ''}".encode()).decode()
        login = f"Bearer {token.strip()}" if token else basic and f"Basic {basic}"
        headers = {"Authorization": login, "X-Scope-OrgID": access.tenant, "Accept-Encoding": "gzip"}
        self._headers = {name: value for name, value in headers.items() if value}
        if not all(value.isascii() and value.isprintable() for value in self._headers.values()):
            raise AcklakeError("The token or the tenant has a line break, or a character that no header can hold.")
        self._secrets = [each for each in (token and token.strip(), basic, password) if each]
        self._longest_ms = 2**62

    def metric_names(self, start: int, end: int) -> list[str]:
        try:
            body = self._get("label/__name__/values", start=_seconds(start), end=_seconds(end))
        except TooMuch:
            body = self._get("label/__name__/values")
        names = self._data(body) or []
        if not isinstance(names, list):
            raise self._not_the_api()
        return [name for name in names if isinstance(name, str)]

    def samples(self, selector: str, after: int, until: int) -> list[Samples]:
        """As they were scraped: `query_range` would repeat them. A long range gives a series in several pieces."""
        pieces: list[Samples] = []
        while after < until:
            end = min(until, after + self._longest_ms)
            try:
                body = self._get("query", query=f"{selector}[{end - after}ms]", time=_seconds(end))
            except TooMuch:
                if end - after <= SHORTEST_MS:
                    raise
                self._longest_ms = (end - after + 1) // 2
            else:
                pieces += self._matrix(body, after, end)
                after = end
        return pieces

    def _matrix(self, body: bytes, after: int, until: int) -> list[Samples]:
        """NumPy reads the samples, which as Python's objects would take ten times the memory."""
        arrays: list[Values] = []

        def set_aside(match: re.Match[bytes]) -> bytes:
            arrays.append(np.fromstring(match[1].translate(None, b'[]" \n\r\t'), sep=",").reshape(-1, 2))
            return b'"values":%d' % (len(arrays) - 1)

        try:
            with warnings.catch_warnings(action="error"):  # older NumPy only warns of text that is no number
                rest = _SAMPLES.sub(set_aside, body)
            found = []
            for series in self._data(rest)["result"]:
                pairs = arrays[series["values"]]
                times = np.rint(pairs[:, 0] * 1000).astype(np.int64)
                # Before Prometheus 3 a range holds its own start.
                kept = (times > after) & (times <= until) & np.isfinite(pairs[:, 1])
                labels = {str(name): str(value) for name, value in series["metric"].items()}
                found += [Samples(labels, times[kept], pairs[kept, 1])] if kept.any() else []
        except (ValueError, LookupError, TypeError, AttributeError, DeprecationWarning):
            raise self._not_the_api() from None
        return found

    def _data(self, body: bytes) -> Any:
        try:
            reply = json.loads(body)
            is_whole, data = not (reply.get("warnings") or reply.get("isPartial")), reply.get("data")
        except (ValueError, AttributeError, RecursionError):
            raise self._not_the_api() from None
        if reply.get("status") != "success":
            raise self._not_the_api()
        if not is_whole:  # replicas that are left out would look deleted
            why = self._quoted(reply.get("warnings") or "some of its stores did not answer")
            raise AcklakeError(f"{self.url} gave only part of its samples ({why}). Try again when it is whole.")
        return data

    def _get(self, path: str, **query: str) -> bytes:
        status, body = self._request(path, query)
        for pause in PAUSES_S:
            if status in (429, 500, 502, 503) and not _A_LIMIT.search(self._error_in(body) if status != 429 else ""):
                time.sleep(pause)
                status, body = self._request(path, query)
        if status == 200:
            return body
        if status in (401, 403):
            raise AcklakeError(f"{self.url} refused the login (HTTP {status}). Check --token, --user and --tenant.")
        if 300 <= status < 400:
            raise AcklakeError(f"{self.url} redirects elsewhere, and a login must not be sent on. Give the final URL.")
        error = self._error_in(body)
        answer = f"{self.url} answered HTTP {status}{f' ({error})' if error else ''}"
        if status in (413, 504) or (status != 429 and _A_LIMIT.search(error)):
            raise TooMuch(f"{answer}. Ask for fewer series with --selector, or raise its limit.")
        raise AcklakeError(f"{answer}. {_USE_THE_API}." if status in (404, 405) else f"{answer}.")

    def _request(self, path: str, query: Mapping[str, str]) -> tuple[int, bytes]:
        parts = urlsplit(self.url)
        connection = (
            http.client.HTTPSConnection(parts.netloc, timeout=TIMEOUT_S, context=self._tls)
            if self._tls
            else http.client.HTTPConnection(parts.netloc, timeout=TIMEOUT_S)
        )
        try:
            with closing(connection):
                connection.request("GET", f"{parts.path}/api/v1/{path}?{urlencode(query)}", headers=self._headers)
                reply = connection.getresponse()
                body = reply.read(MOST_BYTES)
                if reply.getheader("Content-Encoding") == "gzip" and len(body) < MOST_BYTES:
                    body = zlib.decompressobj(wbits=31).decompress(body, MOST_BYTES)
        except TimeoutError:
            raise AcklakeError(f"{self.url} did not answer within {TIMEOUT_S} s.") from None
        except (OSError, http.client.HTTPException, zlib.error, UnicodeError) as error:
            problem = connection_problem(error).replace(", and --tlscert and --tlskey", "")
            raise AcklakeError(f"Cannot read {self.url}: {problem}.") from None
        return (413, b"") if len(body) >= MOST_BYTES else (reply.status, body)

    def _error_in(self, body: bytes) -> str:
        """Only the API's own: a proxy's page may quote the request."""
        try:
            return self._quoted(json.loads(body)["error"])
        except (ValueError, LookupError, TypeError, RecursionError):
            return ""

    def _quoted(self, words: object) -> str:
        text = str(words)
        for each in self._secrets:
            text = text.replace(each, "***")
        return plain(" ".join(text.split()))[:300]

    def _not_the_api(self) -> AcklakeError:
        return AcklakeError(f"The reply of {self.url} is not that of Prometheus' HTTP API. {_USE_THE_API}.")


def _address(url: str) -> Address:
    try:
        (address,) = parse_addresses(url, "http")
    except (AcklakeError, ValueError):
        address = None
    if not (address and address.is_http):
        raise AcklakeError(f"{safe_to_show(url, is_address=True)!r} is not the URL of a Prometheus. {_USE_THE_API}.")
    return address


def _seconds(milliseconds: int) -> str:
    return f"{milliseconds / 1000:.3f}"
