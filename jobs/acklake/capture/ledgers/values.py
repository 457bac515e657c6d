"""One ack of a ledger, from fields as programs and spreadsheets write them. No message here quotes the input."""

import base64
import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

from acklake.errors import FormatError
from acklake.model.readings import id_digest
from acklake.model.snapshot import LARGEST

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Narrow enough that a count since 1970 fits in only one unit, and that one which was cut off fits in none.
_YEARS = range(2010, 2100)
_BLANKS = {"", "null", "none", "nil", "nan", "n/a", "na", "<nil>", "\\n", "-"}
_TRUE = {"true", "t", "yes", "y", "1", "1.0", "wahr", "vrai", "verdadero"}
_STREAM = re.compile(r"[^\s.*>/\\]{1,255}")
_NUMBER = re.compile(
    r"\+?(?P<whole>[0-9]{1,20}|[1-9][0-9]{0,2}(?P<mark>[,.'\u2019_\s])[0-9]{3}(?:(?P=mark)[0-9]{3}){0,5})"
    r"(?:(?!(?P=mark))[.,](?P<fraction>[0-9]{1,20}))?"
)
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_SCIENTIFIC = re.compile(r"[1-9]\.([0-9]{1,20})[eE]\+?([0-9]{1,2})")
_DATE_AND_TIME = re.compile(
    r"(\d{4})[-/.]?(\d\d)[-/.]?(\d\d)[T ]\s*(\d\d?)(:?\d\d[\d:.,]*) ?(?:(?:UTC|GMT)?([-+][\d:]{2,5})|(Z|UTC|GMT))?"
    r"(?(6)(?: [-+\w]+)?(?: m=\S+)?|)"  # Go adds the zone's name and its monotonic clock
    r"(?:(?(6)|(?(7)|(?!)))\[[\w/+:-]{1,64}\])?",  # and Java the zone's name, after an offset or Z
    re.IGNORECASE,
)
_DIGEST = re.compile(r"(?:sha-?256[:=-]|0x|\\x)?(?:([0-9a-f]{64})|([\w+/-]{43})=?)", re.IGNORECASE | re.ASCII)
_BAD_TIME = "its time is neither RFC 3339, as in 2030-01-31T12:00:00Z, nor a count since 1970 in s, ms, us or ns"


class LedgerAck(NamedTuple):
    """What is not known is empty, so that acks sort."""

    account: str
    stream: str
    seq: int
    time: datetime
    message_id: str
    digest: str


def is_duplicate(fields: Mapping[str, str]) -> bool:
    return fields.get("duplicate", "").lower() in _TRUE


def read_ack(fields: Mapping[str, str]) -> tuple[LedgerAck | None, bool]:
    """The ack, and whether its time has a zone. None for a duplicate that says nothing new."""
    known = {name: value for name, value in fields.items() if value.lower() not in _BLANKS}
    is_retry = is_duplicate(fields)
    if is_retry and ("message_id" not in known or known.get("seq") == "0"):
        return None, True
    stream, account = fields.get("stream", ""), known.get("account", "")
    if not (_STREAM.fullmatch(stream) and stream.isprintable()):
        raise FormatError("its stream is no stream's name" if stream else "it has no stream")
    if len(account) > 255 or not account.isprintable():
        raise FormatError("its account is no account's name")
    for name, word in (("seq", "sequence"), ("time", "time")):
        if name not in known:
            raise FormatError(f"it has no {word}")
    time, has_zone = _time(known["time"])
    message_id = id_digest(known["message_id"]) if "message_id" in known else ""
    # The stream kept the first payload under that id, which need not be this one.
    digest = _digest(known["digest"]) if "digest" in known and not is_retry else ""
    return LedgerAck(account, stream, _sequence(known["seq"]), time, message_id, digest), has_zone


def _number(text: str) -> Decimal | None:
    if _THOUSANDS.fullmatch(text):
        return Decimal(text[:-4] + text[-3:])
    if match := _NUMBER.fullmatch(text):
        whole = match["whole"].replace(match["mark"], "") if match["mark"] else match["whole"]
        return Decimal(f"{whole}.{match['fraction'] or 0}")
    # A spreadsheet's 1.76666E+12 has lost its last digits. 1.234E+03 has not, and a double has enough.
    if (match := _SCIENTIFIC.fullmatch(text)) and len(match[1]) >= min(int(match[2]), 9):
        return Decimal(text)
    return None


def _sequence(text: str) -> int:
    number = _number(text)
    if number is None or not 1 <= number <= LARGEST or number % 1:
        raise FormatError("its sequence is not a whole number from 1 up, written in full")
    return int(number)


def _time(text: str) -> tuple[datetime, bool]:
    if (count := _number(text)) is not None:
        return _since_1970(count), True
    if not (match := _DATE_AND_TIME.fullmatch(text)):
        raise FormatError(_BAD_TIME)
    year, month, day, hour, rest, offset, utc = match.groups()
    try:
        time = datetime.fromisoformat(f"{year}-{month}-{day}T{hour:0>2}{rest}{offset or 'Z'}")
    except ValueError:
        raise FormatError(_BAD_TIME) from None
    if time.year not in _YEARS:
        raise FormatError(f"its time is not between the years {_YEARS[0]} and {_YEARS[-1]}")
    return time.astimezone(UTC), bool(offset or utc)


def _since_1970(count: Decimal) -> datetime:
    for digits in (0, 3, 6, 9):
        if 10**9 <= count.scaleb(-digits) < 10**10:
            # Seconds come from a float, whose last digit is noise. Nanoseconds are cut, as they are in RFC 3339.
            microseconds = int(count.scaleb(6 - digits)) if digits else round(count.scaleb(6))
            if (time := _EPOCH + timedelta(microseconds=microseconds)).year in _YEARS:
                return time
    raise FormatError(_BAD_TIME)


def _digest(text: str) -> str:
    if not (match := _DIGEST.fullmatch(text)):
        raise FormatError("its digest is not a SHA-256 in hex or base64")
    return match[1].lower() if match[1] else base64.urlsafe_b64decode(match[2] + "=").hex()
