"""The commands that show the lake to people and to other tools."""

import importlib.util
from pathlib import Path
from typing import Annotated

import typer

from acklake.cli import options
from acklake.cli.options import Config, Format, FormatOption, Lake, Suites
from acklake.errors import AcklakeError


def report(
    out: Annotated[Path | None, typer.Option(help="The file to write. Without --send: report.html.")] = None,
    send: Annotated[bool, typer.Option("--send", help="Mail it to the configured recipients.")] = False,
    days: Annotated[int | None, typer.Option(help="The length of the period. Default: 1.")] = None,
    cluster: Annotated[
        list[str] | None, typer.Option(help="Only this cluster. It can be given more than once.")
    ] = None,
    data_docs: Annotated[Path | None, typer.Option(help="A folder for Great Expectations' Data Docs.")] = None,
    suites: Suites = None,
    lake: Lake = None,
    config: Config = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Write the report as one HTML file, or mail it."""
    from acklake.pipeline import publish

    settings = options.settings(config, lake=lake, suites=suites, report=None if days is None else {"days": days})
    clusters = tuple(dict.fromkeys(cluster)) if cluster else None
    verdict = publish.verdict_of(settings, clusters)
    page = publish.write_report(settings, out or Path("report.html"), clusters) if out or not send else None
    site = publish.write_data_docs(settings, data_docs) if data_docs else None
    recipients = publish.send_report(settings, clusters) if send else []
    if output is Format.JSON:
        written = {"report": page, "data_docs": site, "sent_to": recipients}
        options.print_json({"verdict": verdict.level, **written, "unverified": verdict.unverified})
        return
    done = [f"is {page}" if page else "", f"went to {', '.join(recipients)}" if recipients else ""]
    print(f"{verdict.level.upper()}: the report {' and '.join(filter(None, done))}")
    if site:
        print(f"The Data Docs start at {site}")


def dashboard(
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8501,
    host: Annotated[str, typer.Option(help="The address to listen on. The dashboard has no login.")] = "127.0.0.1",
    memory_mb: Annotated[int, typer.Option(min=64, help="The most that the queries of one page view may use.")] = 2000,
    lake: Lake = None,
    config: Config = None,
) -> None:
    """Serve the dashboard, until Ctrl-C."""
    if importlib.util.find_spec("streamlit") is None:
        raise AcklakeError("The dashboard needs Streamlit. Install acklake[dashboard]; in a checkout, run `make dev`.")
    from acklake.dashboard.server import serve

    settings = options.settings(config, lake=lake)
    serve(settings, host, port, memory_mb, options.lake_flags(settings.lake, config))


def metrics(lake: Lake = None, config: Config = None) -> None:
    """Print the lake's state in Prometheus's text format."""
    from acklake.pipeline import notify

    print(notify.metrics(options.settings(config, lake=lake)), end="")


def catalog(
    database: Annotated[str, typer.Option(help="The database to put them in.")] = "acklake",
    lake: Lake = None,
    config: Config = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Print the Spark SQL that registers the tables and views in a catalog, for BI tools."""
    from acklake.pipeline import results

    statements = results.catalog(options.settings(config, lake=lake), database)
    if output is Format.JSON:
        options.print_json(statements)
    else:
        print("\n\n".join(f"{statement};" for statement in statements))
