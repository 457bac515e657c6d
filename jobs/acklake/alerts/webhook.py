"""Posts JSON to a webhook. Its URL is a secret, so no message quotes it."""

import http.client
import urllib.error
import urllib.request
from base64 import b64encode
from typing import Any
from urllib.parse import unquote, urlsplit

from pydantic_core import to_json

from acklake.errors import AcklakeError
from acklake.settings.notify import Webhook


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Following one would turn the POST into a GET, and its success would look like a delivery."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


def post(name: str, hook: Webhook, body: dict[str, Any]) -> None:
    parts = urlsplit(hook.url.get_secret_value() if hook.url else "")
    login, _, host = parts.netloc.rpartition("@")
    headers = {"Content-Type": "application/json", "User-Agent": "acklake"}
    if hook.token:
        headers["Authorization"] = f"Bearer {hook.token.get_secret_value().strip()}"
    elif login:
        headers["Authorization"] = f"Basic {b64encode(unquote(login).encode()).decode()}"
    request = urllib.request.Request(parts._replace(netloc=host).geturl(), to_json(body), headers)
    try:
        urllib.request.build_opener(_NoRedirects).open(request, timeout=hook.timeout_s).close()
    except urllib.error.HTTPError as error:
        raise AcklakeError(f"The {name} address answered HTTP {error.code}. Check {name}.url.") from None
    except (OSError, ValueError, http.client.HTTPException) as error:
        reason = getattr(error, "reason", error)
        cause = getattr(reason, "strerror", None) or type(reason).__name__
        raise AcklakeError(f"The {name} address cannot be reached ({cause}). Check {name}.url.") from None
