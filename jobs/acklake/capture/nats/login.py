"""How to log in, by the NATS CLI's conventions: flags, then NATS_* variables, then a context."""

import os
import re
import ssl
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import nkeys
from nats.aio.client import RawCredentials
from pydantic import ValidationError

from acklake.capture.nats.addresses import Address
from acklake.errors import AcklakeError, FormatError
from acklake.settings import Cluster, Login, Probe
from acklake.settings.references import expand_path, read_secret_file, secret
from acklake.text.decoding import decode_text
from acklake.text.documents import parse_document
from acklake.text.logins import safe_to_show
from acklake.text.quantities import parse_duration

_VARIABLES = {
    "user": "NATS_USER",
    "password": "NATS_PASSWORD",
    "token": "NATS_TOKEN",
    "creds": "NATS_CREDS",
    "nkey": "NATS_NKEY",
    "user_jwt": "NATS_JWT",
    "user_seed": "NATS_SEED",
    "cert": "NATS_CERT",
    "key": "NATS_KEY",
    "ca": "NATS_CA",
}
_CONTEXT_KEYS = (*_VARIABLES, "tls_first", "inbox_prefix")


SomeLogin = TypeVar("SomeLogin", bound=Login)


def with_nats_defaults(cluster: Cluster) -> Cluster:
    """The settings, with what they leave open taken from the variables and the context."""
    context = {} if cluster.no_context else _read_context(cluster.context or os.environ.get("NATS_CONTEXT"))
    variables: dict[str, Any] = {key: os.environ.get(variable) for key, variable in _VARIABLES.items()}
    variables["urls"] = [os.environ["NATS_URL"]] if os.environ.get("NATS_URL") else None
    return _completed(cluster, context, variables | {"timeout_s": _timeout_variable()})


def with_context(probe: Probe) -> Probe:
    """A probe takes only the context that it names. The variables are the system account's."""
    return _completed(probe, _read_context(probe.context), {}) if probe.context else probe


def _completed(given: SomeLogin, context: dict[str, Any], variables: dict[str, Any]) -> SomeLogin:
    layers: list[dict[str, Any]] = [
        {key: context.get(key) for key in _CONTEXT_KEYS} | {"urls": [context["url"]] if context.get("url") else None},
        variables,
        dict(given),
    ]
    values = {key: value for layer in layers for key, value in layer.items() if value not in (None, "", [])}
    try:
        login = type(given)(**values)
    except ValidationError as error:
        key = error.errors()[0]["loc"][0]
        raise AcklakeError(f"The NATS context's {key} has the wrong type. Correct it: nats context edit.") from None
    if context.get("socks_proxy") or os.environ.get("NATS_SOCKS_PROXY"):
        raise AcklakeError("A SOCKS proxy is not supported. Unset it and forward the port, as with ssh -L.")
    if context.get("nsc") and not login.creds:
        raise AcklakeError("The NATS context looks its login up with nsc, which is not supported. Pass --creds FILE.")
    return login


def client_options(address: Address, login: Login) -> dict[str, Any]:
    """The options with which nats-py logs in at the address."""
    options: dict[str, Any] = {"tls_handshake_first": bool(login.tls_first), "token": secret("token", login.token)}
    if address.url.startswith("tls") or login.ca or login.cert or login.key or login.tls_first:
        options["tls"] = tls_context(login)
    if login.inbox_prefix:
        options["inbox_prefix"] = login.inbox_prefix
    if user := address.user or login.user:
        password = address.password if address.user else secret("password", login.password)
        options |= {"user": user, "password": password} if password else {"token": user}
    elif login.creds:
        content = _secret_file("creds", login.creds)
        options["user_credentials"] = _credentials(_jwt("creds", content), _seed("creds", content))
    elif login.nkey:
        options["nkeys_seed_str"] = _seed("nkey", _secret_file("nkey", login.nkey))
    elif jwt := secret("jwt", login.user_jwt):
        if seed := secret("seed", login.user_seed):
            options["user_credentials"] = _credentials(_jwt("jwt", jwt), _seed("seed", seed))
        else:  # a bearer token, which needs no signature
            options |= {"user_jwt_cb": _jwt("jwt", jwt).encode, "signature_cb": lambda nonce: b""}
    return options


def tls_context(cluster: Login) -> ssl.SSLContext:
    """Trusts the given CA or else the system's, and presents the client certificate if there is one."""
    if cluster.key and not cluster.cert:
        raise AcklakeError("A TLS key was given without its certificate. Pass --tlscert too.")
    try:
        context = ssl.create_default_context(cafile=cluster.ca and expand_path(cluster.ca))
    except OSError as error:
        raise AcklakeError(f"Cannot use the CA file: {_why(error)}. Pass a PEM file to --tlsca.") from None
    # Python 3.13 refuses home-made certificates that Go, and so the NATS CLI, accepts.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if cluster.cert:
        try:
            # With a password given, an encrypted key fails instead of prompting.
            context.load_cert_chain(expand_path(cluster.cert), cluster.key and expand_path(cluster.key), password="")
        except OSError as error:
            fix = "Pass a PEM certificate to --tlscert and its unencrypted key to --tlskey"
            raise AcklakeError(f"Cannot use the client certificate: {_why(error)}. {fix}.") from None
    return context


def _secret_file(setting: str, value: str) -> str:
    """The content of a creds or nkey file, given by its path or by a reference."""
    resolved = secret(setting, value)
    return resolved if resolved and resolved != value else read_secret_file(setting, value)


def _jwt(setting: str, content: str) -> str:
    if match := re.search(r"eyJ[\w-]+\.[\w-]+\.[\w-]+", content):
        return match[0]
    raise AcklakeError(f"The {setting} setting holds no user JWT. Give --creds the .creds file that nsc wrote.")


def _seed(setting: str, content: str) -> str:
    if match := re.search(r"(?m)^\s*(SU[A-Z2-7]{56})\s*$", content):
        with suppress(nkeys.NkeysError):
            nkeys.from_seed(bytearray(match[1].encode()))
            return match[1]
    raise AcklakeError(f"The {setting} setting holds no user's nkey seed. Give it the seed that starts with SU.")


def _credentials(jwt: str, seed: str) -> RawCredentials:
    # Written anew, because nats-py misreads a file with CRLF line ends and never returns from one without a JWT.
    return RawCredentials(f"BEGIN NATS USER JWT\n{jwt}\nBEGIN USER NKEY SEED\n{seed}\n")


def _why(error: OSError) -> str:
    return "its content is not what is needed" if isinstance(error, ssl.SSLError) else str(error.strerror)


def _read_context(name: str | None) -> dict[str, Any]:
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "nats"
    try:
        if not name and (folder / "context.txt").is_file():
            name = decode_text((folder / "context.txt").read_bytes()).strip()
        if not name:
            return {}
        file = expand_path(name) if name.endswith(".json") else folder / "context" / f"{name}.json"
        return parse_document(file.read_bytes())
    except (OSError, FormatError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        shown = safe_to_show(name or "")
        raise AcklakeError(
            f"Cannot read the NATS context {shown}: {cause}. Choose one from: nats context ls."
        ) from None


def _timeout_variable() -> float | None:
    text = os.environ.get("NATS_TIMEOUT")
    if not text:
        return None
    if not (nanoseconds := parse_duration(text)):
        raise AcklakeError("NATS_TIMEOUT is not a duration. Write it like 5s or 1m30s.")
    return nanoseconds / 1e9
