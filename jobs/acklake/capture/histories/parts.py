"""Lines into files that are small enough for Spark to pass each one on whole."""

from pathlib import Path

from acklake.model.fault_run import PART_BYTES


class Parts:
    def __init__(self, folder: Path, name: str) -> None:
        self.paths: list[Path] = []
        self._folder, self._name = folder, name
        self._held = bytearray()

    def write(self, lines: str) -> None:
        self._held += lines.encode()
        while end := self._held.find(b"\n", PART_BYTES) + 1:
            self._save(end)

    def close(self) -> None:
        if self._held:
            self._save(len(self._held))

    def _save(self, end: int) -> None:
        self.paths.append(self._folder / (f"{len(self.paths) + 1}-{self._name}" if self.paths else self._name))
        self.paths[-1].write_bytes(self._held[:end])
        del self._held[:end]
