"""Takes off what tools and people put around a line: prefixes, colours and quoting."""

import html
import json
import re
from datetime import datetime
from typing import NamedTuple

_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|(?:\^\[|\u241b)\[[0-9;]*[mK]")
_ISO = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[+-]\d\d:?\d\d| UTC)?"
_SYSLOG = r"[A-Z][a-z]{2} [ \d]\d \d\d:\d\d:\d\d(?:\.\d{1,9})?"
_NAME = r"[A-Za-z0-9][\w.@-]{0,252}"
_BEFORE_SERVER_LOG = r"(?=(?:\d{4}-\S+ )?\[\d+\] [\d\[])"
# Prefixes are stacked in any order, so these are taken off one at a time.
_PREFIX = re.compile(
    "|".join(
        (
            r" {0,3}>(?: |$|(?=[>\[{]))",  # a quotation in Markdown or mail
            r"(?:\d\d:\d\d:\d\d )?<<< (?:[^{]{0,300} )?(?=\{)",  # a reply in the NATS CLI's --trace
            rf"\[pod/(?P<pod>{_NAME})/{_NAME}\] ?",  # kubectl logs --prefix
            # journalctl and syslog
            rf"(?:[A-Z][a-z]{{2}} )?(?P<logged>{_ISO}|{_SYSLOG}) (?P<host>{_NAME}) "
            rf"(?:{_NAME}\[\d+\]|nats[\w.@-]*):(?: |$)",
            # --timestamps, a container's log file, GitHub Actions, GitLab and Jenkins
            rf"(?:[^\t]{{1,200}}\t[^\t]{{1,200}}\t)?\[?(?P<stamp>{_ISO})\]?"
            r"(?: std(?:out|err) [FP]| \d\d[OE])?(?:[ \t]|$)",
            # docker compose logs. A row of a table has more bars, unless it has a frame of its own.
            rf"(?P<service>{_NAME}) +\|(?: |$)(?=(?:{_ISO})?\s*\||(?!.* \| ))",
            rf"(?P<tailed>{_NAME})(?: {_NAME}){{0,2}} {_BEFORE_SERVER_LOG}",  # stern and k9s
        )
    )
)
_BARE = re.compile(r"\[\d+\] | {4}")  # how most lines of a server's log and of JSON start
_BOLD = re.compile(r"\s*\*\*\w.*\*\*")
_PAGE = re.compile(r"\s*<(?:!doctype|html|pre)\b", re.IGNORECASE)
_TAG = re.compile(r"<br\s*/?>|(</?[a-z!][^<>\n]*>)", re.IGNORECASE)
_MOST_PREFIXES = 8


class Line(NamedTuple):
    text: str
    source: str | None = None  # the pod, service or host that a prefix names
    stamp: str | None = None  # the time in a prefix, as it is written

    @property
    def at(self) -> datetime | None:
        """The time in a prefix, if it has a year and a zone."""
        try:
            time = datetime.fromisoformat((self.stamp or "").replace(" UTC", "Z"))
        except ValueError:
            return None
        return time if time.tzinfo else None


def unwrap(raw: str) -> Line:
    """One line as its program wrote it, without its line end. Of several prefixes, the innermost tells the most."""
    text = raw.rstrip("\r\n")
    source = stamp = None
    if text.startswith('{"log":'):
        text, stamp = _from_docker(text)
    if "\x1b" in text or "^[" in text or "\u241b" in text:
        text = _ESCAPE.sub("", text)
    if not text.isascii():
        text = text.replace("\xa0", " ").replace("\u200b", "").replace("\ufeff", "")
    for _ in range(_MOST_PREFIXES):
        if _BARE.match(text) or not (prefix := _PREFIX.match(text)):
            break
        source = prefix["pod"] or prefix["host"] or prefix["service"] or prefix["tailed"] or source
        stamp = prefix["logged"] or prefix["stamp"] or stamp
        text = text[prefix.end() :]
    if "**" in text and _BOLD.match(text):
        text = text.replace("**", "")
    return Line(text, source, stamp)


def unwrap_text(text: str) -> list[Line]:
    """Every line of a text, which may be a page as a browser saves it."""
    if _PAGE.match(text):
        text = html.unescape(_TAG.sub(lambda tag: "" if tag[1] else "\n", text))
    return [unwrap(line) for line in text.split("\n")]


def _from_docker(line: str) -> tuple[str, str | None]:
    """A line of the file that Docker's json-file driver keeps."""
    try:
        entry = json.loads(line)
    except (ValueError, RecursionError):
        return line, None
    return str(entry["log"]).rstrip("\r\n"), str(entry["time"]) if "time" in entry else None
