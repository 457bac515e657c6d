"""Server versions with known durability bugs."""

from collections.abc import Iterator

from acklake.lake.known_bugs import known_bugs, release_with_all_fixes
from acklake.rules.finding import AT_FAULT, WARNING, Finding, cluster_rule, listed
from acklake.rules.state.cluster import Cluster


@cluster_rule("known_bug")
def known_bug(cluster: Cluster) -> Iterator[Finding]:
    """Once per cluster. It says that the version has the bug, not that the bug has struck."""
    servers = cluster.round.servers.values()
    if bugs := [bug for bug in known_bugs() if any(bug.affects(server.release) for server in servers)]:
        affected = [server for server in servers if any(bug.affects(server.release) for bug in bugs)]
        yield Finding(
            WARNING,
            f"Version {listed({str(server.now.version) for server in affected})} on {AT_FAULT} lacks the fix for "
            f"{len(bugs)} of the listed durability bugs, such as: {bugs[0].title} (nats-server #{bugs[0].change}); "
            f"{release_with_all_fixes()} and later have all the listed fixes.",
            proven=False,
            servers=[server.name for server in affected],
        )
