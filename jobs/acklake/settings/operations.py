"""The settings of a scheduled deployment."""

from typing import Annotated

from pydantic import Field, field_validator

from acklake.settings.section import Place, Section

Days = Annotated[float | None, Field(gt=0, le=36_500)]


class Schedules(Section):
    """Cron expressions, in UTC."""

    snapshots: str = "*/5 * * * *"
    sweep: str = "*/15 * * * *"
    processing: str = "2 * * * *"  # besides whenever a DAG lands a capture
    maintenance: str = "32 3 * * *"
    drills: str = "17 4 * * 0"


class Watch(Section):
    """How `acklake watch` paces itself."""

    look_every_s: float = Field(1, ge=0.1, le=30)  # at most; it slows down by itself
    capture_every_s: float = Field(300, ge=1, le=86_400)
    spool_mb: float = Field(256, gt=0)  # for each cluster, while the lake is away


class Connections(Section):
    """The ids of the Airflow connections from which the DAGs take credentials."""

    s3: str | None = None
    clusters: dict[str, str] = {}


class Sweep(Section):
    """Where fault-test runs and servers' logs turn up."""

    sources: list[str] = []
    quiet_s: float = Field(60, ge=0)  # a run whose files changed since may still be being copied
    timezone: str | None = None  # of the times in the logs


class Drills(Section):
    """What the weekly DAG runs, and the defaults of `acklake drill`."""

    scenarios: list[str] = Field(["kill", "partition", "rolling-restart", "truncate"], min_length=1)
    servers: list[Place] = Field(["nats-server"], min_length=1)  # programs, never addresses
    sync_intervals: list[str] = Field(["default"], min_length=1)
    nodes: int = 3
    seed: int | None = Field(None, ge=0, le=10**18)
    duration_s: float = Field(6, ge=1, le=600)
    at_once: int = Field(1, ge=1, le=8)

    @field_validator("nodes")
    @classmethod
    def _is_a_usual_size(cls, nodes: int) -> int:
        if nodes not in (3, 5):
            raise ValueError("a drill has 3 or 5 nodes")
        return nodes


class Retention(Section):
    """Evidence is kept for ever unless a number of days is set."""

    raw_days: Days = None
    table_days: Days = None
    # How long the files that no table uses any more stay, for queries that began before they were replaced.
    vacuum_hours: int = Field(168, ge=0, le=168)
