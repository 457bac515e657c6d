"""The whole pipeline on the bundled evidence: recordings of real clusters, and of drills."""

import logging
import tempfile
from importlib import resources
from pathlib import Path

from acklake.capture.watch.recording import as_capture
from acklake.lake.spark.java import find_java
from acklake.lake.storage.location import open_for_landing
from acklake.model.drill import Snapshot
from acklake.pipeline.capture import import_files, land_all
from acklake.pipeline.run import run
from acklake.settings import Settings
from acklake.text import archives

log = logging.getLogger(__name__)

FOLDER = Path("acklake-demo")
WATCHED = "covered-power-cut"  # the cluster that was recorded by a watcher


def demo(settings: Settings) -> Settings:
    """Fill a lake of its own, and return the settings that open it. Of the user's, only those for Spark count."""
    own = settings.model_copy(update={"lake": str(FOLDER / "lake"), "suites": None, "clusters": {}, "budgets": []})
    find_java()
    bundle = resources.files("acklake.pipeline") / "demo.tar.xz"
    with resources.as_file(bundle) as archive, tempfile.TemporaryDirectory(prefix="acklake-") as scratch:
        evidence = Path(scratch, "evidence")
        archives.extract(archive, evidence)
        for recording in sorted((evidence / "clusters").iterdir()):
            log.info("Importing the recording %s", recording.name)
            import_files(own, [recording], cluster=recording.name)
        log.info("Importing the recording %s", WATCHED)
        records = map(
            Snapshot.model_validate_json, (evidence / "watched" / f"{WATCHED}.jsonl").read_bytes().splitlines()
        )
        land_all(open_for_landing(own), (as_capture(record, source="http", cluster=WATCHED) for record in records))
        log.info("Importing the drills")
        import_files(own, [evidence / "drills"])
    run(own)
    return own
