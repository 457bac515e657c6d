"""Posts JSON to a webhook. Its URL is a secret, so no message quotes it."""

import http.client
import re
import time
import urllib.error
import urllib.request
from base64 import b64encode
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import unquote, urlsplit

from pydantic_core import to_json

from acklake.errors import AcklakeError
from acklake.settings.notify import Webhook, web_address
from acklake.settings.references import secret

MOST_ATTEMPTS = 3
# How long one run waits for a busy receiver. After that the alert stays owed, and the next run sends it.
PATIENCE_S = 30


class TooLarge(AcklakeError):
    """The receiver might take a smaller body."""


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Following one would turn the POST into a GET, and its success would look like a delivery."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


def post(name: str, hook: Webhook, body: object, patient_until: float, path: str = "") -> None:
    """Waits as long as a busy receiver asks, but not past `patient_until` on the monotonic clock."""
    opener, request = urllib.request.build_opener(_NoRedirects), _request(name, hook, body, path)
    for attempt in range(1, MOST_ATTEMPTS + 1):
        try:
            opener.open(request, timeout=hook.timeout_s).close()
            return
        except urllib.error.HTTPError as answer:
            with answer:
                wait_s = _wait_asked(answer)
                if wait_s is None or attempt == MOST_ATTEMPTS or time.monotonic() + wait_s > patient_until:
                    raise _refusal(name, answer) from None
            time.sleep(wait_s)
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise _no_answer(name, hook, getattr(error, "reason", error)) from None


def _request(name: str, hook: Webhook, body: object, path: str) -> urllib.request.Request:
    """`path` is added to a URL that does not end with it."""
    try:
        parts = urlsplit(web_address(secret(f"{name}.url", hook.url) or ""))
    except ValueError as error:
        raise AcklakeError(f"What {name}.url refers to cannot be used: {error}.") from None
    if path:
        parts = parts._replace(path=parts.path.rstrip("/").removesuffix(path) + path)
    login, _, host = parts.netloc.rpartition("@")
    headers = {"Content-Type": "application/json", "User-Agent": "acklake"}
    if token := secret(f"{name}.token", hook.token):
        headers["Authorization"] = f"Bearer {token.strip()}"
    elif login:
        headers["Authorization"] = f"Basic {b64encode(unquote(login).encode()).decode()}"
    return urllib.request.Request(parts._replace(netloc=host).geturl(), to_json(body), headers)


def _wait_asked(answer: urllib.error.HTTPError) -> float | None:
    """Retry-After holds seconds or a date. A rate limit that gives neither is taken to be Slack's, one a second."""
    if answer.code != 429 and answer.code < 500:
        return None
    asked = answer.headers.get("Retry-After", "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", asked):
        return float(asked)
    with suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(asked).timestamp() - time.time())
    return 1 if answer.code == 429 else None


def _refusal(name: str, answer: urllib.error.HTTPError) -> AcklakeError:
    said = f"The {name} address answered HTTP {answer.code}"
    # Slack names its reason, such as channel_is_archived. Any other body could echo a secret.
    with suppress(OSError, http.client.HTTPException):
        if name.startswith("slack") and re.fullmatch(rb"[a-z]+(_[a-z]+)+", reason := answer.read(60)):
            said += f" ({reason.decode()})"
    if answer.code == 429:
        return AcklakeError(f"{said}: it limits how often it takes messages. No setting is at fault.")
    if answer.code >= 500 or answer.code == 408:
        return AcklakeError(
            f"{said}: the receiver is down or busy. If that lasts, look at its logs or its status page."
        )
    if answer.code == 413:
        return TooLarge(f"{said}: the message is too large for it. Raise the receiver's limit.")
    if answer.code == 400 and name.startswith("pagerduty"):
        return AcklakeError(f"{said}: it refused the event. Check {name}.routing_key.")
    if answer.code in (400, 415, 422):
        return AcklakeError(f"{said}: it refused the message. Check that it takes the form that {name}.url is sent.")
    if answer.code in (401, 403):
        return AcklakeError(f"{said}: it refused the login. Check {name}.url and {name}.token.")
    return AcklakeError(f"{said}. Check {name}.url.")


def _no_answer(name: str, hook: Webhook, reason: object) -> AcklakeError:
    if isinstance(reason, TimeoutError):
        fix = f"Check that it is up and can be reached, or raise {name}.timeout_s"
        return AcklakeError(f"The {name} address did not answer within {hook.timeout_s:g} s. {fix}.")
    cause = getattr(reason, "strerror", None) or type(reason).__name__
    return AcklakeError(f"The {name} address cannot be reached ({cause}). Check that it is up, and {name}.url.")
