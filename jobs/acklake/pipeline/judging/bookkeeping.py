"""The rows that the manifests themselves give, whatever the kind of capture."""

from collections.abc import Sequence

from acklake.lake.raw import Manifest
from acklake.lake.reader import Row


def bookkeeping_rows(manifests: Sequence[Manifest]) -> dict[str, list[Row]]:
    """Of `captures` and `rejects`, where there are any."""
    rows = {
        "captures": [
            manifest.model_dump() | {"raw_bytes": sum(manifest.sizes.values()), "is_drill": manifest.is_drill}
            for manifest in manifests
        ],
        "rejects": [
            reject.model_dump() | {"capture_id": manifest.capture_id}
            for manifest in manifests
            for reject in manifest.rejects
        ],
    }
    return {table: found for table, found in rows.items() if found}
