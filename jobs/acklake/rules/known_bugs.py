"""Server versions with known durability bugs."""

from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from acklake.lake.known_bugs import known_bugs
from acklake.rules.finding import report, say
from acklake.rules.servers import ROUND
from acklake.text.quantities import release


def _affects(bug: dict[str, Any]) -> str:
    """A fix counts from its release to the end of its minor line, and the last one for every later release."""
    *backports, last = sorted(map(release, bug["fixed_in"]))
    fixed = "".join(f" AND release NOT BETWEEN {fix} AND {fix - fix % 1000 + 999}" for fix in backports)
    return f"release >= {release(bug.get('since', '0.0.0'))} AND release < {last}{fixed}"


def known_bug(servers: DataFrame) -> DataFrame:
    """Once per cluster. It says that the version has the bug, not that the bug has struck."""
    bugs = known_bugs()
    flags = ", ".join(f"IF({_affects(bug)}, {index}, NULL)" for index, bug in enumerate(bugs))
    rows = (
        servers.selectExpr(*ROUND, "server", "version", f"array_compact(array({flags})) AS bugs")
        .where("size(bugs) > 0")
        .groupBy(*ROUND)
        .agg(
            F.expr("collect_list(server) AS affected"),
            F.expr("collect_set(version) AS versions"),
            F.expr("array_distinct(flatten(collect_list(bugs))) AS bugs"),
        )
    )
    newest = max((fix for bug in bugs for fix in bug["fixed_in"]), key=release)
    titles = F.lit([f"{bug['title']} (nats-server #{bug['changes'][0]})" for bug in bugs])
    return report(
        rows.select("*", F.size("bugs").alias("count"), F.get(titles, F.array_min("bugs")).alias("example")),
        "known_bug",
        account="NULL",
        stream="NULL",
        severity="'warning'",
        proven="false",
        servers="affected",
        summary=say(
            "Version {versions:list} on {servers} lacks the fix for {count} of the listed durability bugs, "
            f"such as: {{example}}; {newest} and later have all the fixes."
        ),
    )
