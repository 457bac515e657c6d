"""What a drill records: a folder with its history, its snapshots and its details."""

from pydantic import AwareDatetime, BaseModel, Field

from acklake.model.snapshot import ServerRecord
from acklake.model.watching import Event, Tip, WatchedSpan

HISTORY_FILE = "history.edn"
SNAPSHOTS_FILE = "snapshots.jsonl"  # a Snapshot per line
DETAILS_FILE = "drill.json"  # written last, so a folder without it is no recording

# Reserved, so that a drill's cluster has no real one's name. Readers go by the column `is_drill`.
CLUSTER_PREFIX = "drill:"
SOURCE = "drill"  # of its captures
# No user has snapshots from just before a power cut. So they are judged as another cluster, and help catch nothing.
EXPOSURE_SUFFIX = ":exposure"


class Snapshot(BaseModel):
    captured_at: AwareDatetime
    servers: list[ServerRecord]
    tips: list[Tip] = []
    events: list[Event] = []
    spans: list[WatchedSpan] = []
    is_for_exposure: bool = False


class DrillDetails(BaseModel):
    scenario: str
    cluster: str = Field(pattern=f"^{CLUSTER_PREFIX}")
    seed: int = Field(ge=0, lt=2**63)
    started_at: AwareDatetime  # when the history's clock read 0
    nats_version: str
    sync_interval: str
    nodes: list[str] = Field(min_length=1)  # those that were given a copy of the stream
    concurrency: int = Field(gt=0, lt=2**31)
    kills_cut_power: bool
    notes: list[str] = []  # what went wrong that the history cannot say
    # The drill's own count, to show at once. The verdict comes from the history.
    acknowledged_count: int

    @property
    def test_name(self) -> str:
        return f"{self.nats_version} drill {self.scenario} s={self.sync_interval}"
