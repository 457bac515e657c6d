"""What people do with incidents: ask about them, close them, accept them. None of it starts a JVM."""

from datetime import UTC, datetime

from acklake.errors import AcklakeError
from acklake.lake.reader import Reader, Row
from acklake.lake.state import delete_state, get_state, put_state
from acklake.lake.storage.location import open_storage
from acklake.pipeline.results import open_reader
from acklake.settings import Settings
from acklake.status.explanation.evidence import Explanation, read_explanation
from acklake.status.problems import CHECK_PREFIX
from acklake.status.records import Incident, judged_incidents
from acklake.status.verdict import read_verdict

LEAST_ACCEPTED = 1000  # messages, so that an idle cluster's first writes are no growth
PEAK_AT_RISK = """
SELECT max(messages) AS peak FROM findings
WHERE incident_id = $id AND observed_at > $last_seen_at::TIMESTAMPTZ - INTERVAL 7 DAY
"""


def explain(settings: Settings, incident_id: str, lake_flags: str = "") -> Explanation:
    reader = open_reader(settings)
    return read_explanation(reader, find_incident(reader, settings, incident_id), lake_flags)


def resolve(settings: Settings, incident_id: str, note: str, by: str | None = None, *, not_a_loss: bool = False) -> Row:
    """Close an incident. It opens again if a loss grows, or if a condition is seen in a later capture.

    One that was closed by hand can be closed again, to change whether it counts as a loss.
    """
    if not note.strip():
        raise AcklakeError("A resolution needs a note. Say what was found and done with --note.")
    incident = find_incident(open_reader(settings), settings, incident_id)
    if not_a_loss and not incident.is_loss:
        raise AcklakeError(f"{incident.incident_id} is in no figure of lost messages. Leave --not-a-loss out.")
    if incident.resolved_at and not (incident.resolution_note and not_a_loss != incident.is_not_a_loss):
        raise AcklakeError(
            f"{incident.incident_id} was resolved at {incident.resolved_at:%Y-%m-%d %H:%M} UTC. Nothing to do."
        )
    resolution = {name: getattr(incident, name) for name in ("incident_id", "last_seen_at", "from_seq", "to_seq")}
    resolution |= {"note": note, "resolved_at": incident.resolved_at or datetime.now(UTC), "resolved_by": by}
    resolution |= {"is_not_a_loss": not_a_loss}
    put_state(open_storage(settings), "resolutions", incident.incident_id, resolution)
    stored = {name: value for name, value in vars(incident).items() if name not in ("level", "why_no_level")}
    return stored | resolution


def accept(settings: Settings, incident_id: str, reason: str, by: str, up_to: int | None = None) -> Incident:
    """Take a standing risk out of the verdict, for as long as it does not grow."""
    if not reason.strip():
        raise AcklakeError("Accepting a risk needs a reason. Give one with --reason.")
    reader = open_reader(settings)
    risk = find_incident(reader, settings, incident_id)
    if not risk.is_standing:
        raise AcklakeError(f"{risk.incident_id} is no standing risk. Use `acklake silence` or `acklake resolve`.")
    size = risk.risk_size or 0
    if up_to is None and risk.rule == "fsync_exposure":
        # It follows the load, and an ordinary peak should not bring it back.
        (recent,) = reader.rows(PEAK_AT_RISK, {"id": risk.incident_id, "last_seen_at": risk.last_seen_at})
        up_to = max(2 * (recent["peak"] or 0), 2 * size, LEAST_ACCEPTED)
    if up_to is not None and up_to < size:
        raise AcklakeError(f"It stands at {risk.risk_text(size)} already, so that would accept nothing. Raise --up-to.")
    fields = {"incident_id": risk.incident_id, "reason": reason, "up_to": size if up_to is None else up_to}
    fields |= {"accepted_at": datetime.now(UTC), "accepted_by": by}
    put_state(open_storage(settings), "acceptances", risk.incident_id, fields)
    return find_incident(open_reader(settings), settings, risk.incident_id)


def end_acceptance(settings: Settings, incident_id: str) -> Incident:
    storage, risk = open_storage(settings), find_incident(open_reader(settings), settings, incident_id)
    if not get_state(storage, "acceptances", risk.incident_id):
        raise AcklakeError(f"Nobody has accepted {risk.incident_id}. Nothing to do.")
    delete_state(storage, "acceptances", risk.incident_id)
    return find_incident(open_reader(settings), settings, risk.incident_id)


def find_incident(reader: Reader, settings: Settings, incident_id: str) -> Incident:
    """The incident with that id, or with the only id that starts so."""
    if incident_id.startswith(CHECK_PREFIX):
        raise AcklakeError(f"{incident_id} is a failed check and not an incident. `acklake status` says what fails.")
    found = reader.rows("SELECT * FROM incidents WHERE starts_with(incident_id, $id) LIMIT 2", {"id": incident_id})
    if len(found) != 1 or not incident_id:
        problem = "More than one incident starts with" if found else "There is no incident"
        raise AcklakeError(f"{problem} '{incident_id}'. `acklake status` lists the open ones.")
    return judged_incidents(found, read_verdict(reader, settings))[0]
