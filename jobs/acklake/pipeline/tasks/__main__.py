"""A task in a process of its own: `python -m acklake.pipeline.tasks REPLY_FILE`, with the request on its input."""

import atexit
import json
import logging
import os
import sys
import traceback
from pathlib import Path

from acklake.pipeline.tasks.answers import answer


def main() -> None:
    log = logging.getLogger("acklake")
    log.handlers, log.propagate = [logging.StreamHandler(sys.stdout)], False
    log.setLevel(logging.INFO)
    code = 0
    try:
        Path(sys.argv[1]).write_text(json.dumps(answer(json.load(sys.stdin))))
    except BaseException:
        traceback.print_exc()
        code = 1
    sys.stdout.flush()
    # Arrow's reader threads can hang or abort while the interpreter shuts down, so only the exit handlers run.
    atexit._run_exitfuncs()
    os._exit(code)


if __name__ == "__main__":
    main()
