"""Secrets that a setting refers to, in the forms of the NATS CLI: env://NAME, file://PATH and data:;base64,TEXT."""

import base64
import binascii
import os
from pathlib import Path

from pydantic import SecretStr

from acklake.errors import AcklakeError
from acklake.text.decoding import decode_text


def secret(setting: str, value: SecretStr | str | None) -> str | None:
    """The secret itself, where the value may be a reference such as env://NAME or file://PATH."""
    text = value.get_secret_value() if isinstance(value, SecretStr) else value
    if not text:
        return None
    scheme, _, rest = text.partition("://")
    if text.startswith("data:"):
        return _inline_data(setting, text)
    if scheme == "file" and rest:
        return read_secret_file(setting, rest).strip()
    if scheme == "env" and rest:
        if not os.environ.get(rest):
            raise AcklakeError(f"The {setting} setting refers to the variable {rest}, which is not set. Set it.")
        return os.environ[rest]
    if scheme in ("op", "nsc") and rest:
        raise AcklakeError(f"The {setting} setting is a {scheme}:// reference, which is not supported. Use env://NAME.")
    return text


def expand_path(path: str) -> Path:
    return Path(os.path.expanduser(os.path.expandvars(path.removeprefix("file://"))))  # noqa: PTH111


def read_secret_file(setting: str, path: str) -> str:
    # The path is not quoted: a secret is easily passed in its place.
    try:
        return decode_text(expand_path(path).read_bytes())
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not text"
        raise AcklakeError(f"Cannot read the {setting} file: {cause}. Check its path.") from None


def _inline_data(setting: str, uri: str) -> str:
    header, _, data = uri.partition(",")
    try:
        if header.endswith(";base64"):
            return base64.b64decode(data, validate=True).decode()
    except (binascii.Error, UnicodeError):
        pass
    raise AcklakeError(f"The {setting} setting is not a valid data: reference. Write it as data:;base64,TEXT.")
