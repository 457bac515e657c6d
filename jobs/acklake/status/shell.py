"""Other people's names in a repair, which its reader will paste into a shell."""

import re
import shlex

PLACEHOLDER = "NAME"
# `$G` is an account's name, and harmless.
_MEANS_SOMETHING = re.compile(r"[^\w@%+=:,./ $-]|\$(?!\w)")


def looks_like_an_option(name: str) -> bool:
    """The NATS CLI takes `-x` for a flag, and `@x` for a file of arguments, however they are quoted."""
    return name.startswith(("-", "@"))


def as_argument(name: str) -> str:
    """One word of a POSIX shell that stands for exactly this name, in visible characters and on one line."""
    if looks_like_an_option(name):
        return PLACEHOLDER
    if name.isprintable():
        return shlex.quote(name)
    octal = re.sub(rb"\W", lambda match: b"\\%03o" % match[0][0], name.encode(errors="surrogatepass"))
    return f"\"$(printf '{octal.decode()}')\""


def in_prose(name: str) -> str:
    """For the sentences between commands. It starts no new line, and does nothing if it is pasted along with them."""
    return _MEANS_SOMETHING.sub(lambda match: _escape(ord(match[0])), name)


def _escape(code: int) -> str:
    return f"\\x{code:02x}" if code < 0x100 else f"\\u{code:04x}"
