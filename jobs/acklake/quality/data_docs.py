"""Great Expectations' Data Docs, made from the stored results. Nothing is validated again, so no JVM starts."""

import html
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from acklake.errors import AcklakeError
from acklake.lake.reader import Row
from acklake.quality.library import ExpectationConfiguration, gx
from acklake.quality.results import KEPT, OF_FAULT_TESTS
from acklake.quality.suites import Expectation

# isort: split
from great_expectations.core import ExpectationSuiteValidationResult, ExpectationValidationResult, RunIdentifier
from great_expectations.data_context.types.resource_identifiers import (
    ExpectationSuiteIdentifier,
    ValidationResultIdentifier,
)

# Its address carries a stamp, by which the host can count each page's visits.
COUNTED_LOGO = re.compile(rb'https://great-expectations-web-assets[^"]*/logo-long\.png[^"]*')


def build_data_docs(expectations: list[Expectation], results: list[Row], folder: Path) -> Path:
    """`results` are rows of `validations`. Returns the site's first page."""
    # The builder deletes the pages that it does not know.
    if folder.is_dir() and any(folder.iterdir()) and not (folder / "expectations").is_dir():
        raise AcklakeError(f"{folder} holds other files. Give --data-docs a folder of its own.")
    context = gx.get_context(mode="ephemeral")
    pages = defaultdict(list)
    for each in expectations:
        if config := _config(each):
            pages[_page_name(each)].append((each, config))
    for name, listed in pages.items():
        context.suites.add(gx.ExpectationSuite(name=name, expectations=[each.to_domain_obj() for _, each in listed]))
        if found := [(config, row) for each, config in listed for row in _results_of(each, results)]:
            context.validation_results_store.set(*_suite_result(name, found))
    backend = {"class_name": "TupleFilesystemStoreBackend", "base_directory": str(folder)}
    site: Any = {"class_name": "SiteBuilder", "show_how_to_buttons": False, "store_backend": backend}
    try:
        context.add_data_docs_site("acklake", site | {"site_index_builder": {"class_name": "DefaultSiteIndexBuilder"}})
        context.build_data_docs(site_names=["acklake"])
        _use_own_logo(folder)
    except OSError as error:
        raise AcklakeError(f"Cannot write {folder}: {error.strerror}. Choose another --data-docs.") from None
    return folder / "index.html"


def _use_own_logo(folder: Path) -> None:
    for page in folder.rglob("*.html"):
        logo = "../" * (len(page.relative_to(folder).parts) - 1) + "static/images/logo-long.png"
        page.write_bytes(COUNTED_LOGO.sub(logo.encode(), page.read_bytes()))


def _config(expectation: Expectation) -> ExpectationConfiguration | None:
    """None for an expectation that Great Expectations does not accept. The report shows it as crashed."""
    fields: Row = expectation.config | {"description": html.escape(expectation.label), "severity": expectation.severity}
    try:
        config = ExpectationConfiguration(**fields)
        config.to_domain_obj()
    except Exception:  # a user's expectation can fail in any way
        return None
    return config


def _page_name(expectation: Expectation) -> str:
    """It becomes a path. Each table's contract has a page of its own."""
    name = f"{expectation.suite}_{expectation.subject.table}" if expectation.is_contract else expectation.suite
    return "".join(letter if letter.isalnum() or letter in "_-" else "_" for letter in name)


def _results_of(expectation: Expectation, results: list[Row]) -> Iterator[Row]:
    labels = [expectation.label, *([KEPT.format(expectation.subject.table)] if expectation.is_contract else [])]
    alike = [
        row
        for row in results
        if row["suite"].removesuffix(OF_FAULT_TESTS) == expectation.suite and row["expectation"] in labels
    ]
    # Expectations with no description can share a label.
    yield from [row for row in alike if row["position"] == expectation.position] or alike


def _suite_result(name: str, found: list[tuple[ExpectationConfiguration, Row]]) -> tuple[Any, Any]:
    held, first = sum(row["success"] for _, row in found), found[0][1]
    run = RunIdentifier(run_name=first["validation_id"], run_time=first["validated_at"])
    results = [
        ExpectationValidationResult(
            success=row["success"],
            expectation_config=config,
            result=_shown(row),
            exception_info={
                "raised_exception": bool(row["error"]),
                "exception_message": row["error"] and html.escape(row["error"]),
                "exception_traceback": "",
            },
        )
        for config, row in found
    ]
    statistics = {
        "evaluated_expectations": len(found),
        "successful_expectations": held,
        "unsuccessful_expectations": len(found) - held,
        "success_percent": 100 * held / len(found),
    }
    asset = {"data_asset_name": first["table_name"] or "lake"}
    meta = {"run_id": run, "great_expectations_version": gx.__version__, "batch_spec": asset}
    return (
        ValidationResultIdentifier(ExpectationSuiteIdentifier(name), run, "lake"),
        ExpectationSuiteValidationResult(held == len(found), results, name, statistics=statistics, meta=meta),
    )


def _shown(row: Row) -> Row:
    if not row["result"]:
        return {} if row["unexpected_count"] is None else {"observed_value": row["unexpected_count"]}
    result: Row = json.loads(row["result"])
    result.pop("unexpected_index_column_names", None)
    if sample := result.pop("unexpected_rows", None):
        # The pages list failing values and not rows, so each row stands as one value.
        lines = [" · ".join(f"{name}: {value}" for name, value in each.items()) for each in sample]
        result |= {"partial_unexpected_list": lines, "unexpected_count": row["unexpected_count"]}
    return {name: _as_text(value) for name, value in result.items()}


def _as_text(value: Any) -> Any:
    """The pages take a result's values as HTML."""
    if isinstance(value, list):
        return [_as_text(item) for item in value]
    if isinstance(value, dict):
        return {html.escape(name): _as_text(item) for name, item in value.items()}
    return html.escape(value) if isinstance(value, str) else value
