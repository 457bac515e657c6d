"""The durability SLO: each stream's month."""

import streamlit as st

from acklake.dashboard.page import Page, block, choose
from acklake.status.figures.slo import MEANING, read_months, slo_query


def show(page: Page) -> None:
    of_places, of_month = st.columns([2, 1])
    with of_places:
        scope = page.places()
    if not (months := read_months(page.ask, scope)):
        block("note", "No dated capture shows a stream here.", "unknown")
        return
    with of_month:
        rows = [{"key": f"{month.month:%Y-%m}", "month": month} for month in months]
        chosen = choose("Month", rows, {"month": "key"}, [month.name for month in months])
    if chosen is None:
        return
    block("tiles", chosen["month"].tiles)
    with page.panel("Stream by stream, the worst first", slo_query(scope), MEANING):
        block("slo_table", chosen["month"].rows)
    if len(months) > 1:
        with page.panel("Month by month", slo_query(scope)):
            block("month_table", months)
