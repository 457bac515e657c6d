"""The log on standard error."""

import json
import logging
import re
import sys
from collections.abc import Iterable
from datetime import UTC, datetime

from acklake.text.logins import HIDDEN, login_in


class StandardError(logging.Handler):
    """Hides the logins in given addresses, whoever quotes them: the parser of flags, a library, a traceback."""

    def __init__(self, given: Iterable[str]) -> None:
        super().__init__()
        self.is_json = False
        logins = filter(None, (login_in(re.sub(r"^--[\w-]+=|^-s(?=.)", "", text)) for text in given))
        forms = {form for login in logins for form in (login, repr(login)[1:-1], re.sub("/+", "/", login))}
        self._logins = sorted(forms | {" ".join(form.split()) for form in forms}, key=len, reverse=True)

    def emit(self, record: logging.LogRecord) -> None:
        from acklake.text.words import plain

        text = self.format(record)
        for login in self._logins:
            text = text.replace(f"{login}@", f"{HIDDEN}@")
        fields = {"time": datetime.fromtimestamp(record.created, UTC).isoformat(), "level": record.levelname.lower()}
        sys.stderr.write((json.dumps(fields | {"message": text}) if self.is_json else plain(text)) + "\n")


def log_as_json() -> None:
    for handler in logging.getLogger("acklake").handlers:
        if isinstance(handler, StandardError):
            handler.is_json = True
