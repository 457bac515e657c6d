"""Writes docs/commands.md from the command line's own declarations."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import typer

from acklake.cli.main import app

PAGE = Path(__file__).parents[1] / "docs" / "commands.md"
INTRODUCTION = """# Commands

`make docs` writes this page from the command line. `acklake COMMAND --help` says the same. Every failure is one line on
standard error, with exit code 3, and `acklake --verbose COMMAND` adds the traceback.
"""
COMMON = "Common flags"
COMMON_FLAGS = ("--lake", "--config", "--format")


def page() -> str:
    group: Any = typer.main.get_command(app)
    shared: dict[str, dict[str, None]] = defaultdict(dict)
    sections = [_section(name, command, shared) for name, command in group.commands.items()]
    groups = [f"## {title}\n\n{_table(list(rows))}" for title, rows in shared.items()]
    return "\n".join([INTRODUCTION, *sections, *groups])


def _section(name: str, command: Any, shared: dict[str, dict[str, None]]) -> str:
    """Flags that several commands have go to `shared`, under their heading."""
    own, common, panels = [], [], {}
    for parameter in (each for each in command.params if not each.hidden):
        if parameter.opts[0] in COMMON_FLAGS:
            common.append(f"`{parameter.opts[0]}`")
            shared[COMMON][_row(parameter)] = None
        elif parameter.rich_help_panel:
            panels[f"[{parameter.rich_help_panel}](#{_anchor(parameter.rich_help_panel)})"] = None
            shared[parameter.rich_help_panel][_row(parameter)] = None
        else:
            own.append(_row(parameter))
    arguments = [_label(each) for each in command.params if each.param_type_name == "argument"]
    parts = [f"## `acklake {' '.join([name, *arguments])}`\n", f"{command.help}\n"]
    parts += [_table(own)] if own else []
    also = [*common, *panels]
    return "\n".join(parts + ([f"Shared flags: {'; '.join(also)}.\n"] if also else []))


def _row(parameter: Any) -> str:
    default = getattr(parameter.default, "value", parameter.default)
    shown = "" if default in (None, False, "") else f"`{default}`"
    meaning = (parameter.help or "").replace("|", r"\|").replace("*", r"\*")
    return f"| `{_label(parameter)}` | {shown} | {meaning} |"


def _label(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        return str(parameter.metavar or parameter.name.upper())
    return "`, `".join([*parameter.opts, *parameter.secondary_opts])


def _table(rows: list[str]) -> str:
    return "\n".join(["| | Default | |", "|---|---|---|", *rows, ""])


def _anchor(heading: str) -> str:
    return "".join(letter for letter in heading.lower().replace(" ", "-") if letter.isalnum() or letter == "-")


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
