"""The command that takes captures back."""

import logging
import sys
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from acklake.cli import options
from acklake.cli.options import Config, Format, FormatOption, Lake
from acklake.errors import AcklakeError
from acklake.text.words import counted, moment, plain

if TYPE_CHECKING:
    from acklake.pipeline.withdrawal.forget import Item
    from acklake.settings import Settings

log = logging.getLogger(__name__)

MOST_LISTED = 20
OLD_VERSIONS = (
    "If the bucket keeps versions, is replicated or is backed up, those copies remain. After that run, delete the "
    "noncurrent versions under raw/, tables/, memory/ and state/."
)


def forget(
    captures: Annotated[list[str] | None, typer.Argument(metavar="[CAPTURE]...", help="Capture or run ids.")] = None,
    cluster: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Every capture of this cluster.")] = None,
    future: Annotated[bool, typer.Option("--future", help="Every capture that is set aside for its date.")] = False,
    erase: Annotated[bool, typer.Option("--erase", help="Also delete them from storage, for good.")] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Have the next run take them again.")] = False,
    list_: Annotated[bool, typer.Option("--list", help="Show what is forgotten or set aside.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    lake: Lake = None,
    config: Config = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Have the next run behave as if some captures had never arrived."""
    from acklake.pipeline.withdrawal import forget as step

    if erase + undo + list_ > 1:
        raise AcklakeError("Give only one of --erase, --undo and --list.")
    is_narrowed = bool(captures or cluster or future)
    if not (is_narrowed or list_):
        raise AcklakeError("Say which captures: give their ids, --cluster NAME or --future.")
    settings = options.settings(config, lake=lake)
    items = step.inventory(settings)
    chosen = step.choose(items, set(captures or ()), set(cluster or ()), future=future) if is_narrowed else items
    if erase:
        chosen = step.with_earlier_imports(settings, chosen, items)
    elif undo or list_:
        chosen = [item for item in chosen if item.state not in ("judged", "waiting")]
    else:
        chosen = [item for item in chosen if item.state in step.COUNTING]
    if output is Format.TEXT:
        _show(chosen, most=len(chosen) if list_ else MOST_LISTED)

    if not chosen and (undo or list_):
        said = "None of that is forgotten or set aside." if is_narrowed else "Nothing is forgotten or set aside."
    elif not chosen:
        said = "That is forgotten already." if captures or cluster else "Nothing is set aside."
    elif list_:
        said = "`acklake forget --undo CAPTURE` takes one back."
    elif undo:
        gone = step.undo(settings, chosen)
        said = f"Took back {counted(len(chosen), 'capture')}. The next `acklake run` judges what has raw files."
        said += f" Those of {len(gone):,} are gone, so import that evidence again." if gone else ""
    else:
        if not yes:
            _ask(len(chosen), erase=erase)
        step.forget(settings, chosen, erase=erase)
        said = _outcome(settings, len(chosen), erase=erase)
        for name in settings.clusters.keys() & set(cluster or ()):
            log.warning("%s is still in the settings, so it is unknown until it is collected or removed there.", name)
    if output is Format.JSON:
        options.print_json(chosen)
        log.info("%s", said)
    else:
        print(said)


def _show(items: Sequence["Item"], most: int) -> None:
    from acklake.report import terminal

    if not items:
        return
    rows = [(item.capture_id, item.kind, item.cluster, moment(item.captured_at), item.state) for item in items[-most:]]
    terminal.show(terminal.table(("capture", "kind", "cluster", "as of", "state"), rows))
    if earlier := items[:-most]:
        clusters = Counter(item.cluster or "no cluster" for item in earlier)
        shares = ", ".join(f"{count:,} of {name}" for name, count in clusters.items())
        print(plain(f"... and {len(earlier):,} earlier, from {moment(earlier[0].captured_at)} on: {shares}."))


def _ask(count: int, *, erase: bool) -> None:
    what = counted(count, "capture")
    if not (sys.stdin and sys.stdin.isatty()):
        raise AcklakeError(f"Nothing was changed, since there is no terminal to ask. To forget {what}, add --yes.")
    question = f"Erase {what}? This cannot be undone" if erase else f"Forget {what}?"
    if not typer.confirm(question, err=True):
        raise AcklakeError("Nothing was changed.")


def _outcome(settings: "Settings", count: int, *, erase: bool) -> str:
    what = counted(count, "capture")
    if not erase:
        return f"Forgot {what}. The next `acklake run` updates the tables, and `acklake forget --undo` takes it back."
    copies = OLD_VERSIONS if settings.lake.startswith(("s3://", "s3a://")) else "Backups of the lake keep their copies."
    return (
        f"Erased the raw files of {what}. The tables still hold the rows: run `acklake run` now, which deletes them "
        f"with the old table files and checkpoints. {copies} Change any secret that was stored."
    )
