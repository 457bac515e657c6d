"""The report: one HTML file that loads nothing, or the same as a mail."""

import quopri
from base64 import b64encode
from collections import Counter

from acklake.report import charts
from acklake.report.digest import Digest
from acklake.report.mail import Letter
from acklake.report.templating import render

CHART_WIDTH = 460
# Gmail clips a mail whose HTML passes 102 kB, after encoding.
MOST_MAIL_BYTES = 95_000
# How many incidents of a list get a card, and how many rows a table gets. A mail takes the first that fits.
IN_FILE = (15, 1000)
IN_MAIL = ((5, 10), (2, 4), (1, 1))


def render_report(digest: Digest) -> str:
    sources = {name: f"data:image/png;base64,{b64encode(png).decode()}" for name, png in _charts(digest).items()}
    return _render("report.html", digest, sources, *IN_FILE)


def report_letter(digest: Digest) -> Letter:
    images = _charts(digest)
    for cards, rows in IN_MAIL:
        page = _render("report.html", digest, {name: f"cid:{name}" for name in images}, cards, rows)
        if len(quopri.encodestring(page.encode()).replace(b"\n", b"\r\n")) <= MOST_MAIL_BYTES:
            break
    return Letter(digest.subject, _render("report.txt", digest, {}, cards, rows), page, images)


def _charts(digest: Digest) -> dict[str, bytes]:
    return {
        name: charts.png(charts.trend(name, rows, digest.history), CHART_WIDTH)
        for name, rows in digest.series.items()
        if rows
    }


def _render(template: str, digest: Digest, sources: dict[str, str], cards: int, rows: int) -> str:
    by_rule = Counter((row.rule, row.tone) for row in [*digest.new, *digest.still_open])
    layout = {"charts": sources, "most_cards": cards, "most_rows": rows, "by_rule": by_rule.most_common()}
    return render(template, vars(digest) | layout | {"subject": digest.subject})
