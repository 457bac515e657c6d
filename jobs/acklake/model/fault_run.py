"""The raw record of one fault-test run: its ops in four kinds of files, and the details in its manifest."""

from pydantic import BaseModel

from acklake.model.drill import DrillDetails

# The history's plain lines (see edn_history) as they were, by function, so that no query reads what it does not need.
PLAIN_FILES = {"publish": "publishes.edn", "fetch": "fetches.edn", None: "others.edn"}
# Every other op, as a JSON object with the columns of `history_ops`, and the `messages` in its value.
PARSED_FILE = "parsed.jsonl"
# A long file goes on in `2-NAME`, `3-NAME` and so on, each of which ends with the line that passes this size.
PART_BYTES = 4 << 20


class NemesisOp(BaseModel):
    index: int
    time_ns: int | None = None
    f: str | None = None
    value: str | None = None  # EDN


class RunDetails(BaseModel):
    """None means "not known"."""

    test_name: str
    judged: bool  # whether the ops are those of the NATS queue workload
    op_count: int
    nemesis: list[NemesisOp] = []
    workload: str | None = None
    nats_version: str | None = None
    nodes: list[str] = []
    nodes_from: str | None = None
    concurrency: int | None = None
    sync_interval: str | None = None  # "always", a duration as Go writes it, or "unknown" if it was neither
    sync_interval_s: float | None = None
    lazyfs: bool | None = None
    flags: list[str] = []  # the settings that the command line gave
    replaces: list[str] = []  # earlier captures of this run, whose settings it corrects
    results_valid: str | None = None
    # Jepsen's own figures by node ("" for the whole run), then by the name of our column.
    results: dict[str, dict[str, int]] = {}
    drill: DrillDetails | None = None
