"""The recording of a drill: its details, and its snapshots as captures. Its history is read as any Jepsen run's."""

from pathlib import Path

from pydantic import ValidationError

from acklake.capture.watch.recording import as_capture
from acklake.errors import FormatError
from acklake.lake.raw import Capture
from acklake.model.drill import DETAILS_FILE, EXPOSURE_SUFFIX, SNAPSHOTS_FILE, SOURCE, DrillDetails, Snapshot


def read_recording(folder: Path) -> tuple[DrillDetails | None, list[Capture]]:
    """None and no captures, for the folder of any other run."""
    if not (folder / DETAILS_FILE).is_file():
        return None, []
    try:
        details = DrillDetails.model_validate_json((folder / DETAILS_FILE).read_bytes())
        snapshots = [Snapshot.model_validate_json(line) for line in (folder / SNAPSHOTS_FILE).read_bytes().splitlines()]
    except ValidationError:
        raise FormatError(
            f"its {DETAILS_FILE} or {SNAPSHOTS_FILE} is not as a drill writes it; copy it again"
        ) from None
    return details, [
        as_capture(each, source=SOURCE, cluster=details.cluster + (EXPOSURE_SUFFIX if each.is_for_exposure else ""))
        for each in snapshots
    ]
