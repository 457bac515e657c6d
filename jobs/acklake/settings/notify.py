"""Where reports, alerts and metrics go."""

import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from acklake.model.catalogue import STANDING_RULES
from acklake.settings.section import Place, Section

HOOKS = ("webhook", "slack", "alertmanager", "pagerduty")
PORTS = {"none": 25, "starttls": 587, "tls": 465}
BARE_ADDRESS = r"[A-Za-z0-9.!#$%&'*+/=?^_`{|}~-]+@[A-Za-z0-9.-]+"


def _address(text: str) -> str:
    if not re.fullmatch(rf"{BARE_ADDRESS}|[^<>\r\n]*<{BARE_ADDRESS}>", text):
        raise ValueError("write an address as sre@example.com or as Name <sre@example.com>")
    return text


def _listed(value: Any) -> Any:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def web_address(text: str) -> str:
    # The message must not quote the value: a webhook's URL is its password.
    try:
        parts = urlsplit(text)
        is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_sound = False
    if not is_sound or not re.fullmatch(r"[!-~]+", text):
        raise ValueError("write a URL that starts with https:// or http://, without spaces")
    return text


def _secret_web_address(url: SecretStr) -> SecretStr:
    if not url.get_secret_value().startswith(("env://", "file://")):
        web_address(url.get_secret_value())
    return url


Address = Annotated[str, AfterValidator(_address)]
Addresses = Annotated[list[Address], BeforeValidator(_listed)]
SecretUrl = Annotated[SecretStr, AfterValidator(_secret_web_address)]
Level = Literal["warning", "critical"]


class Mail(Section):
    host: Place | None = None
    port: int = Field(587, gt=0, lt=65536)
    security: Literal["none", "starttls", "tls"] = "starttls"
    ca: Path | None = None
    user: str | None = None
    password: SecretStr | None = None
    sender: Address = "acklake@localhost"
    # They hear of everything. Being a union, it can be set by a variable that is not JSON.
    to: Addresses | None = None
    # They hear only of the clusters that their pattern matches.
    clusters: dict[str, Addresses] = Field(default_factory=dict)
    timeout_s: float = Field(30, gt=0)

    @model_validator(mode="before")
    @classmethod
    def _usual_port(cls, values: Any) -> Any:
        if isinstance(values, dict) and str(values.get("security")) in PORTS:
            return {"port": PORTS[values["security"]]} | values
        return values

    @model_validator(mode="after")
    def _keeps_the_password(self) -> "Mail":
        if self.user and self.security == "none" and self.host not in ("localhost", "127.0.0.1", "::1"):
            raise ValueError("the password would cross the network in the clear, so set security to starttls or tls")
        return self

    @property
    def recipients(self) -> list[str]:
        return list(dict.fromkeys([*(self.to or []), *(name for names in self.clusters.values() for name in names)]))

    def hears_of(self, recipient: str, cluster: str | None) -> bool:
        """What concerns no one cluster concerns every recipient."""
        patterns = [pattern for pattern, names in self.clusters.items() if recipient in names]
        return (
            cluster is None
            or recipient in (self.to or [])
            or any(fnmatchcase(cluster, pattern) for pattern in patterns)
        )


class Webhook(Section):
    url: SecretUrl | None = None
    token: SecretStr | None = None  # sent as a bearer token
    timeout_s: float = Field(15, gt=0)

    @property
    def is_set(self) -> bool:
        return bool(self.url)


class PagerDuty(Webhook):
    url: SecretUrl | None = SecretStr("https://events.pagerduty.com/v2/enqueue")
    routing_key: SecretStr | None = None

    @property
    def is_set(self) -> bool:
        return bool(self.routing_key)


class Route(Section):
    """Channels that hear only of what the shell-style patterns match."""

    name: str = Field(pattern=r"^[\w-]+$")  # its channels' deliveries are kept under it
    cluster: str = "*"
    account: str = "*"
    stream: str = "*"
    level: Level | None = None  # in place of alerts.level
    mail: Addresses = []
    webhook: Webhook = Webhook()
    slack: Webhook = Webhook()
    alertmanager: Webhook = Webhook()
    pagerduty: PagerDuty = PagerDuty()

    @model_validator(mode="after")
    def _leads_somewhere(self) -> "Route":
        if not (self.mail or any(getattr(self, kind).is_set for kind in HOOKS)):
            raise ValueError(f"a route needs a channel: mail, {', '.join(HOOKS)}")
        return self


class Alerts(Section):
    level: Level = "warning"
    # These describe settings, not events, so their warnings wait for the report.
    report_only: list[str] = Field(default_factory=lambda: list(STANDING_RULES))


class Report(Section):
    schedule: str = "12 7 * * *"  # cron, in UTC
    days: int = Field(1, ge=1, le=366)
    dashboard_url: Annotated[Place, AfterValidator(web_address)] | None = None
    queries: dict[str, str] = Field(default_factory=dict)  # offered on the SQL page, by title


class Metrics(Section):
    file: Path | None = None
    most_series: int = Field(500, ge=0)  # for each metric that is per incident or per stream
