"""Airflow connections, laid over the settings. What says where or as whom to connect is used or refused.

Airflow itself is not imported here.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any, Protocol, TypeVar

from pydantic import BaseModel, ValidationError

from acklake.errors import AcklakeError
from acklake.settings import S3, Cluster, Settings

Section = TypeVar("Section", bound=BaseModel)

# Extras are named as Amazon's provider names them.
S3_EXTRAS = {
    "aws_access_key_id": "access_key_id",
    "aws_secret_access_key": "secret_access_key",
    "aws_session_token": "session_token",
    "endpoint_url": "endpoint",
    "region_name": "region",
    "profile_name": "profile",
    "verify": "ca_bundle",
}
S3_LOGIN = ("access_key_id", "secret_access_key", "session_token")
# These change neither where we connect nor as whom.
CLIENT_TUNING = re.compile(r"retries|\w+_timeout|max_pool_connections|tcp_keepalive|user_agent\w*")
# Of these, a NATS client uses the first that is set.
NATS_LOGINS = ("user", "creds", "nkey", "user_jwt")


class Connection(Protocol):
    conn_type: str | None
    host: str | None
    port: int | None
    schema: str | None
    login: str | None
    password: str | None
    extra: str | None

    @property
    def extra_dejson(self) -> Mapping[str, Any]: ...


class _Refused(Exception):
    def __init__(self, field: object, problem: str) -> None:
        super().__init__(f"{field}: {problem}")


def with_connections(settings: Settings, find: Callable[[str], Connection], cluster: str | None = None) -> Settings:
    """Only the one cluster's connection is looked up, so that a broken one stops no other."""
    try:
        if conn_id := settings.connections.s3:
            settings = settings.model_copy(update={"s3": _s3(settings.s3, find(conn_id))})
        if cluster and (conn_id := settings.connections.clusters.get(cluster)):
            changed = _cluster(settings.clusters.get(cluster, Cluster()), find(conn_id))
            settings = settings.model_copy(update={"clusters": settings.clusters | {cluster: changed}})
    except _Refused as refusal:
        raise AcklakeError(f"The connection {conn_id}, {refusal}.") from None
    return settings


def _s3(s3: S3, connection: Connection) -> S3:
    fields = _s3_extras(_extras(connection))
    fields |= _given({"access_key_id": connection.login, "secret_access_key": connection.password})
    urls = _urls(connection, ("https", "http"))
    if urls and urls != [str(fields.setdefault("endpoint", urls[0])).rstrip("/")]:
        raise _Refused("host", "it and endpoint_url must name one and the same endpoint. Clear one of them")
    if fields.keys() & {*S3_LOGIN, "profile"}:  # half of one login must not meet half of another
        kept = {"access_key_id", "secret_access_key"} if len(fields.keys() & set(S3_LOGIN[:2])) == 1 else set()
        s3 = s3.model_copy(update=dict.fromkeys(set(S3_LOGIN) - kept))
    s3 = _overlaid(s3, fields)
    if fields.keys() & set(S3_LOGIN) and not (s3.access_key_id and s3.secret_access_key):
        raise _Refused("login", "the access key or its secret is missing. Give both, as login and password")
    return s3


def _s3_extras(extras: dict[str, Any]) -> dict[str, Any]:
    extras.pop("test_endpoint_url", None)  # for Airflow's Test button
    verify = str(extras.get("verify")).lower()  # in a connection's URI it is text
    if verify == "false":
        raise _Refused("verify", "certificates are always checked. Give the path of the CA's PEM file instead")
    if verify == "true":
        del extras["verify"]
    for_s3 = _table("service_config.s3", _table("service_config", extras.pop("service_config", {})).get("s3", {}))
    extras |= _given({"endpoint_url": for_s3.pop("endpoint_url", None)})
    tuning = _table("config_kwargs", extras.pop("config_kwargs", {}))
    if "role_arn" in extras:
        raise _Refused("role_arn", "it is not supported. Put the role in an AWS profile, and give its profile_name")
    unknown = [name for name in extras if name not in S3_EXTRAS]
    unknown += [f"service_config.s3.{name}" for name in for_s3]
    unknown += [f"config_kwargs.{name}" for name in tuning if not CLIENT_TUNING.fullmatch(name)]
    if unknown:
        raise _Refused(unknown[0], f"it is not supported. Give acklake a connection with only {', '.join(S3_EXTRAS)}")
    return {S3_EXTRAS[name]: value for name, value in extras.items()}


def _cluster(cluster: Cluster, connection: Connection) -> Cluster:
    from acklake.capture.nats.login import with_nats_defaults  # slow to import while DAGs are parsed

    fields = _extras(connection)
    fields |= _given({"user": connection.login, "password" if connection.login else "token": connection.password})
    urls = _urls(connection, ("nats", "tls", "http", "https"))
    if urls and fields.setdefault("urls", urls) != urls:
        raise _Refused("host", "it differs from the extra urls. Clear one of them")
    logins = [name for name in NATS_LOGINS if name in fields]
    if not logins and "token" not in fields:
        return _overlaid(cluster, fields)
    # A token can go with any login but a user's.
    cluster = _overlaid(cluster.model_copy(update=dict.fromkeys(NATS_LOGINS if logins else ["user"])), fields)
    is_monitoring = cluster.urls and all(url.startswith("http") for url in cluster.urls)
    completed = cluster if is_monitoring else with_nats_defaults(cluster)
    used = next((name for name in NATS_LOGINS if getattr(completed, name)), None)
    if any("@" in url for url in completed.urls):
        used = "login in a URL"
    for name in logins or ["token"]:
        if used != name and (logins or used in ("user", "login in a URL")):
            places = "the connection, the settings, the NATS_* variables or the NATS context"
            raise _Refused(name, f"a {used} would be used in its place. Remove that from {places}")
    return cluster


def _urls(connection: Connection, schemes: tuple[str, ...]) -> list[str]:
    """From host, port and schema. A host may be a whole URL, or several with commas between them."""
    port, schema = connection.port, connection.schema
    if schema and schema not in schemes:
        raise _Refused("schema", f"it is none of {', '.join(schemes)}. Correct or clear it")
    if not connection.host:
        if port or schema:
            raise _Refused("port" if port else "schema", "it comes without a host. Give the host, or clear it")
        return []
    scheme = schema or (connection.conn_type if connection.conn_type in schemes else schemes[0])
    urls = []
    for host in connection.host.split(","):
        parts = re.fullmatch(r"(?:(\w+)://)?([\w.-]+|\[[\w:.]+\])(?::(\d+))?(/[^@]*)?", host.strip())
        if not parts or (parts[1] or scheme) not in schemes:
            raise _Refused("host", f"give a name or a URL ({', '.join(schemes)}), with no login in it")
        if (port and int(parts[3] or port) != int(port)) or (schema and (parts[1] or schema) != schema):
            raise _Refused("host", "it contradicts the port or the schema. Clear one of them")
        place = ":".join(map(str, filter(None, [parts[2], parts[3] or port])))
        urls.append(f"{parts[1] or scheme}://{place}{parts[4] or ''}".rstrip("/"))
    return urls


def _extras(connection: Connection) -> dict[str, Any]:
    extras = connection.extra_dejson  # empty where Airflow cannot parse it
    if not extras and not re.fullmatch(r"\s*(\{\s*\}|null)?\s*", connection.extra or ""):
        raise _Refused("extra", "it is not a JSON object. Correct it")
    return _table("extra", extras or {})


def _table(field: str, value: object) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise _Refused(field, "it is not a JSON object. Correct it")
    return _given(value)


def _given(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value not in (None, "", [], {})}


def _overlaid(section: Section, fields: Mapping[str, Any]) -> Section:
    try:
        return section.model_validate(dict(section) | dict(fields))
    except ValidationError as error:
        first = error.errors()[0]
        raise _Refused(first["loc"][0], f"{first['msg']}. Correct it") from None
