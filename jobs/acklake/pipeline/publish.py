"""The report: as a file, and by mail. None of it starts a JVM."""

from collections import defaultdict
from functools import partial
from pathlib import Path

from acklake.errors import AcklakeError, PartlyDone
from acklake.pipeline.results import open_reader
from acklake.report.digest import read_digest
from acklake.report.html import render_report, report_letter
from acklake.report.mail import send_mail
from acklake.settings import Settings
from acklake.status.headline import narrowed
from acklake.status.verdict import Verdict, read_verdict


def verdict_of(settings: Settings, clusters: tuple[str, ...] | None) -> Verdict:
    verdict = read_verdict(open_reader(settings), settings)
    known = [row.cluster for row in verdict.clusters]
    if unknown := [name for name in clusters or () if name not in known]:
        raise AcklakeError(f"The lake has no cluster {unknown[0]}. It has: {', '.join(known) or 'none'}.")
    return narrowed(verdict, clusters)


def write_report(settings: Settings, out: Path, clusters: tuple[str, ...] | None = None) -> Path:
    page = render_report(read_digest(open_reader(settings), settings, clusters))
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_text(page, encoding="utf-8")
    except OSError as error:
        raise AcklakeError(f"Cannot write {out}: {error.strerror}. Choose another --out.") from None
    return out.resolve()


def send_report(settings: Settings, only: tuple[str, ...] | None = None) -> list[str]:
    """Mail each recipient the report on their clusters, and return the recipients. One failure stops no other mail.

    With `only`, those who hear of none of these clusters get nothing.
    """
    mail = settings.mail
    if not mail.recipients:
        raise AcklakeError("No mail server is configured for the report. Set mail.host and mail.to.")
    reader = open_reader(settings)
    clusters = only or [row.cluster for row in read_verdict(reader, settings).clusters]
    audiences: dict[tuple[str, ...] | None, list[str]] = defaultdict(list)
    for recipient in mail.recipients:
        theirs = tuple(filter(partial(mail.hears_of, recipient), clusters))
        if recipient in (mail.to or []):
            audiences[only].append(recipient)
        elif theirs or not only:
            audiences[theirs].append(recipient)
    addressed = [recipient for recipient in mail.recipients if any(recipient in each for each in audiences.values())]
    if not addressed:
        raise AcklakeError(f"No recipient hears of {', '.join(clusters)}. Set mail.to, or mail.clusters.")
    errors: dict[str, str] = {}
    for names, recipients in audiences.items():
        letter = report_letter(read_digest(reader, settings, names))
        try:
            errors |= send_mail(mail, recipients, letter)
        except AcklakeError as error:
            errors |= dict.fromkeys(recipients, str(error))
    if errors:
        failure = PartlyDone if len(errors) < len(addressed) else AcklakeError
        raise failure(f"The report did not reach {', '.join(errors)}. {next(iter(errors.values()))}")
    return addressed


def write_data_docs(settings: Settings, folder: Path) -> Path:
    """Great Expectations' own site, from the suites and their standing results."""
    from acklake.quality.data_docs import build_data_docs  # slow to import
    from acklake.quality.suites import load_expectations

    results = open_reader(settings).rows("SELECT * FROM latest_validations ORDER BY suite, position")
    return build_data_docs(load_expectations(settings.suites), results, folder.resolve())
