"""What a person wrote above a paste, or called its file: whose it is, and whether it is a before or an after."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from pathlib import Path

from acklake.capture.saved.pastes.paste import Paste
from acklake.text.lines import Line

_STAGE = re.compile(r"(?<![a-z])(?:(before)|after)(?![a-z])", re.IGNORECASE)
_PRINTED = re.compile(r"""\s*["{}\[\]│╭╰├]|\s+[A-Z][\w -]+: \S""")
_LINES_ABOVE = 4


def place_pastes(pastes: Sequence[Paste], path: Path, lines: Sequence[Line]) -> None:
    staged = [
        (number, stage)
        for number, line in enumerate(lines if pastes else (), 1)
        if (stage := _stage(line.text)) is not None and not _PRINTED.match(line.text)
    ]
    by_name = next((stage for name in (path.name, path.parent.name) if (stage := _stage(name)) is not None), None)
    for paste in pastes:
        paste.path, paste.printed_at = path, lines[paste.line - 1].at
        above = bisect_right(staged, (paste.line, 1))
        paste.stage = staged[above - 1][1] if above else by_name
        for line in reversed(lines[max(paste.line - 1 - _LINES_ABOVE, 0) : paste.line - 1]):
            if _PRINTED.match(line.text):
                break
            paste.heading += f"{line.text[:300]}\n"


def _stage(text: str) -> int | None:
    stages = {0 if match[1] else 1 for match in _STAGE.finditer(text)}
    return stages.pop() if len(stages) == 1 else None
