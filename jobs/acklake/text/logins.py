"""The login in an address, however badly written. A password may hold anything, so all before the last @ counts."""

import re

# One slash will do, since a path keeps only one of two.
_SCHEME = r"\s*[a-z][a-z0-9+.-]*:/+"
_LOGIN = re.compile(rf"(?:(?:https?|nats|tls|wss?):/+|{_SCHEME}(?<=//)|\s*(?=[^\s/:@]*[:@]))(.+)@", re.I | re.S)
HIDDEN = "***"


def login_in(text: str) -> str | None:
    """What stands before the host. Without a colon, the text is taken for a mail address or a file's name."""
    match = _LOGIN.match(text)
    return match[1] if match and ":" in text else None


def has_scheme(text: str) -> bool:
    return bool(re.match(_SCHEME, text, re.I))


def safe_to_show(text: str, *, is_address: bool = False) -> str:
    """Without its login and its query. Unless it is known to be an address, a path with an @ in it stays as it is."""
    if match := _LOGIN.match(text) or (is_address and re.match(r"(.+)@", text, re.S)):
        text = text[: match.start(1)] + HIDDEN + text[match.end(1) :]
    return text.partition("?")[0] if is_address or has_scheme(text) else text
