"""Settings: `acklake.toml`, then `ACKLAKE_*` variables, then flags."""

import os
import sys
import tomllib
from pathlib import Path
from typing import Any

from pydantic import Field, SecretStr, ValidationError, model_validator
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict, SettingsError

from acklake.errors import AcklakeError, FormatError
from acklake.settings.notify import Alerts, Mail, Metrics, PagerDuty, Report, Route, Webhook
from acklake.settings.operations import Connections, Drills, Retention, Schedules, Sweep, Watch
from acklake.settings.section import Place, Section
from acklake.settings.variables import refuse_unknown_variables, variable_source
from acklake.text.decoding import decode_text
from acklake.text.logins import safe_to_show


class Login(Section):
    """Keys are named as in a NATS CLI context."""

    urls: list[str] = []
    context: str | None = None
    no_context: bool | None = None  # ignore the NATS CLI's selected context
    user: str | None = None
    password: SecretStr | None = None
    token: SecretStr | None = None
    creds: str | None = None
    nkey: str | None = None
    user_jwt: SecretStr | None = None
    user_seed: SecretStr | None = None
    cert: str | None = None
    key: str | None = None
    ca: str | None = None
    tls_first: bool | None = None
    inbox_prefix: str | None = None
    timeout_s: float | None = Field(None, gt=0)


class Probe(Login):
    """A login in one account, what it reads there, and the most that it may spend on one capture."""

    account: str
    streams: list[str] = ["*"]
    anchors: bool = True
    scrub: bool = False
    canary: bool = False
    max_requests: int = Field(5000, ge=50)
    max_bytes: int = Field(64 << 20, ge=64 << 10)
    max_seconds: float = Field(45, gt=0)


class Cluster(Login):
    """How to reach one cluster."""

    probes: list[Probe] = []

    @model_validator(mode="after")
    def _one_probe_per_account(self) -> "Cluster":
        if len({probe.account for probe in self.probes}) < len(self.probes):
            raise ValueError("an account can have only one probe")
        return self


class Budget(Section):
    """How much may be at risk in a power cut, for the streams that the shell-style patterns match."""

    cluster: str = "*"
    account: str = "*"
    stream: str = "*"
    max_messages: int | None = Field(None, ge=0)
    max_window_s: float | None = Field(None, ge=0)

    @model_validator(mode="after")
    def _sets_a_limit(self) -> "Budget":
        if self.max_messages is None and self.max_window_s is None:
            raise ValueError("a budget needs max_messages or max_window_s")
        return self


class Protected(Section):
    """Streams that must exist, keep their replicas, and never be purged or expire unread."""

    cluster: str  # no default, since the stream must exist in every cluster that matches
    account: str = "*"
    stream: str
    replicas: int | None = Field(None, ge=1)  # by default, the most that it has had


class S3(Section):
    """Overrides for what boto3 finds by itself."""

    endpoint: Place | None = None
    region: str | None = None
    profile: str | None = None
    ca_bundle: str | None = None
    access_key_id: str | None = None
    secret_access_key: SecretStr | None = None
    session_token: SecretStr | None = None


class Spark(Section):
    master: Place = "local[*]"
    memory: str = "4g"
    jars: Path | None = None
    class_cache: bool = True
    conf: dict[str, str] = {}


def _cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "acklake"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="ACKLAKE_", env_nested_delimiter="_", env_nested_max_split=1, env_ignore_empty=True, frozen=True
    )

    lake: str = "lake"
    cache: Path = Field(default_factory=_cache_folder)
    suites: Path | None = None
    stale_after_s: float = Field(900, gt=0)
    lease_wait_s: float = Field(120, ge=0)
    lease_term_s: float = Field(60, ge=1, le=120)
    s3: S3 = S3()
    spark: Spark = Spark()
    mail: Mail = Mail()
    webhook: Webhook = Webhook()
    slack: Webhook = Webhook()
    alertmanager: Webhook = Webhook()
    pagerduty: PagerDuty = PagerDuty()
    routes: list[Route] = Field(default_factory=list)
    alerts: Alerts = Alerts()
    report: Report = Report()
    metrics: Metrics = Metrics()
    clusters: dict[str, Cluster] = Field(default_factory=dict)
    budgets: list[Budget] = Field(default_factory=list)
    protected: list[Protected] = Field(default_factory=list)
    schedules: Schedules = Schedules()
    watch: Watch = Watch()
    connections: Connections = Connections()
    sweep: Sweep = Sweep()
    drills: Drills = Drills()
    retention: Retention = Retention()

    @model_validator(mode="after")
    def _has_whole_channels(self) -> "Settings":
        if bool(self.mail.host) != bool(self.mail.recipients or any(route.mail for route in self.routes)):
            raise ValueError("mail needs both a host and recipients (to, clusters, or a route's mail)")
        if len({route.name for route in self.routes}) < len(self.routes):
            raise ValueError("each of the routes needs a name of its own")
        return self

    @classmethod
    def settings_customise_sources(
        cls, settings_cls: type[BaseSettings], init_settings: PydanticBaseSettingsSource, *_: Any, **__: Any
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return init_settings, variable_source(settings_cls)


def load_settings(config: Path | None = None, **flags: Any) -> Settings:
    """Read the settings. Flags that are None were not given."""
    path = config or Path(os.environ.get("ACKLAKE_CONFIG") or "acklake.toml")
    named = config is not None or bool(os.environ.get("ACKLAKE_CONFIG"))
    values = _read_toml(path) if named or path.exists() else {}
    refuse_unknown_variables(Settings, referring=f"{values} {sys.argv}")
    # Other empty variables count as unset. This one would send captures to a folder that nobody reads.
    if os.environ.get("ACKLAKE_LAKE") == "":
        values["lake"] = ""
    try:
        values = _overlay(values, variable_source(Settings)())
        return Settings(**_overlay(values, {name: value for name, value in flags.items() if value is not None}))
    except SettingsError as error:
        raise AcklakeError(f"An ACKLAKE_* variable is not valid JSON ({error}). Correct or unset it.") from None
    except ValidationError as error:
        first = error.errors()[0]
        name = ".".join(map(str, first["loc"]))
        problem = (
            "no such setting" if first["type"] == "extra_forbidden" else first["msg"].removeprefix("Value error, ")
        )
        subject = f"Setting {name}" if name else "Settings"
        raise AcklakeError(f"{subject}: {problem}. Correct it in {path} or its ACKLAKE_* variable.") from None


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(decode_text(path.read_bytes()))
    except OSError as error:
        raise AcklakeError(
            f"Cannot read the settings in {safe_to_show(str(path))}: {error.strerror}. Check the path."
        ) from None
    except (tomllib.TOMLDecodeError, FormatError) as error:
        raise AcklakeError(f"{path} is not valid TOML: {error}. Correct that line.") from None


def _overlay(base: dict[str, Any], above: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for name, value in above.items():
        nested = isinstance(value, dict) and isinstance(base.get(name), dict)
        merged[name] = _overlay(base[name], value) if nested else value
    return merged
