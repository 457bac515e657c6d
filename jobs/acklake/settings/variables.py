"""The `ACKLAKE_*` variables. A misspelt one is an error, since it would leave a default in force unnoticed."""

import os
import re
from difflib import get_close_matches
from typing import get_origin

from pydantic import BaseModel
from pydantic_settings import BaseSettings, EnvSettingsSource

from acklake.errors import AcklakeError

PREFIX = "ACKLAKE_"
_READ_ELSEWHERE = ("ACKLAKE_CONFIG", "ACKLAKE_JVM_LOG")
_OF_THE_SERVER = "ACKLAKE_PASSWORD"  # infra/nats/acklake-user.conf suggests it for nats-server's own configuration
# Kubernetes sets these in every pod, for each service whose name starts with acklake.
_OF_A_SERVICE = re.compile(
    r"ACKLAKE_PORT|\w+_(SERVICE_(HOST|PORT(_\w+)?)|PORT_\d+_(TCP|UDP|SCTP)(_(PROTO|PORT|ADDR))?)"
)


def variable_source(model: type[BaseSettings]) -> EnvSettingsSource:
    source = EnvSettingsSource(model)
    source.env_vars = {name: value for name, value in source.env_vars.items() if not _is_a_services(name, value)}
    return source


def refuse_unknown_variables(model: type[BaseSettings], referring: str) -> None:
    """A variable to which the text `referring` points with env://NAME holds a secret of the user's, under any name."""
    known, open_ended = [*_READ_ELSEWHERE], []
    for name, field in model.model_fields.items():
        known.append(variable := PREFIX + name.upper())
        if get_origin(field.annotation) is dict:
            open_ended.append(f"{variable}_")
        elif isinstance(field.default, BaseModel):
            known += (f"{variable}_{key.upper()}" for key in type(field.default).model_fields)
    secrets = {_OF_THE_SERVER, *re.findall(r"env://(\w+)", " ".join([referring, *os.environ.values()]))}
    for name, value in sorted(os.environ.items()):
        if not (value and name.upper().startswith(PREFIX)) or name in secrets or _is_a_services(name, value):
            continue
        if name.upper() not in known and not name.upper().startswith(tuple(open_ended)):
            (nearest,) = get_close_matches(name.upper(), known, n=1, cutoff=0)
            raise AcklakeError(f"The variable {name} is no setting; the nearest is {nearest}. Correct or unset it.")


def _is_a_services(name: str, value: str | None) -> bool:
    # A service called acklake-mail gives ACKLAKE_MAIL_PORT, and only its value tells it from the setting.
    is_link = name.upper().endswith("_PORT") and (value or "").startswith(("tcp://", "udp://", "sctp://"))
    return is_link or bool(_OF_A_SERVICE.fullmatch(name.upper()))
