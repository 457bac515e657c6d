"""What only reading messages shows: a rollback that new writes cover, unequal messages, and lost acks."""

from collections import defaultdict
from collections.abc import Iterator

from acklake.facts.numbers import known
from acklake.rules.divergence.blame import given_out
from acklake.rules.finding import AT_FAULT, CRITICAL, INFO, WARNING, Finding, cluster_rule, listed, stream_rule
from acklake.rules.loss.regression import published_between
from acklake.rules.loss.tips import Window, published
from acklake.rules.sight import Sight
from acklake.rules.state.cluster import Cluster
from acklake.rules.state.spans import Copy, Extent, Span, extent_of, servers_of
from acklake.rules.state.streams import Stream


@stream_rule("sequence_regression")
def rolled_back(stream: Stream) -> Iterator[Finding]:
    """Another message has the sequence that an earlier capture saw last."""
    anchors = [copy for span in stream.spans if span.source == "anchor" for copy in span.copies]
    replaced = [copy for copy in anchors if copy.row.state == "replaced"]
    if all(stream.is_told_by_tips(copy.row.server, copy.row.to_seq) for copy in replaced):
        return
    # The range is one that all the named replicas lost.
    row, replica = max(replaced, key=lambda copy: (copy.row.to_seq, copy.row.from_seq))
    extent, servers = Extent(row.from_seq, row.to_seq, row.messages), servers_of(replaced)
    given = f"other messages now have {'' if known(extent.messages) else 'some or all of '}{extent.in_words}"
    window = published(stream, extent.from_seq, extent.to_seq)
    if not known(window.window_to) and stream.replicas:  # nobody watched
        window = Window(*published_between(replica or stream.replicas[0]))
    yield Finding(
        CRITICAL,
        f"{stream.name} was rolled back {f'on {AT_FAULT}' if servers else 'as its leader serves it'}: {given}, "
        f"so at least those acknowledged before are gone from there{window.in_words}.",
        servers=servers,
        trusted=servers_of(each for each in anchors if each.row.state == "held" and each.row.to_seq == row.to_seq),
        is_lower_bound=True,
        is_loss=True,
        **extent._asdict(),
        **window._asdict(),
    )


@stream_rule("content_divergence")
def different_messages(stream: Stream) -> Iterator[Finding]:
    """Replicas hold other messages under the same sequences. Those whose own past changed are at fault."""
    disputed = [span for span in stream.spans if span.source in ("scrub", "store") and span.has_versions]
    if not disputed:
        return
    wrong: list[Copy] = []
    sound: list[Copy] = []
    for span in disputed:
        kept = {copy.row.digest for copy in span.held if not was_rewritten(copy)}
        for copy in span.held if len(kept) == 1 else ():
            (sound if copy.row.digest in kept else wrong).append(copy)
    extent = extent_of([copy for span in disputed for copy in span.held])
    sides = " against ".join(sorted({camp for span in disputed for camp in _camps(span)}))
    blame = f"earlier captures show that they changed on {AT_FAULT}"
    yield Finding(
        CRITICAL,
        f"{stream.name} differs in {extent.counted}, in {extent.in_words}, on {sides}, and "
        f"{blame if wrong else 'no earlier capture tells which are right'}.",
        servers=servers_of(wrong),
        trusted=servers_of(sound),
        is_loss=True,
        mended_by=Sight.SCRUBBED,
        **extent._asdict(),
    )


def was_rewritten(copy: Copy) -> bool:
    return copy.replica is not None and copy.row.from_seq <= copy.replica.rewritten_to


def _camps(span: Span) -> list[str]:
    by_digest = defaultdict(list)
    for copy in span.held:
        by_digest[copy.row.digest].append(copy)
    return [" and ".join(servers_of(alike)) for alike in by_digest.values()]


@stream_rule("replica_divergence")
def unserved_messages(stream: Stream) -> Iterator[Finding]:
    """A replica does not serve what a peer does. That waits for the next capture, since a removal may be on its way."""
    scrubbed = [span for span in stream.spans if span.source == "scrub" and servers_of(span.held)]
    gaps = [(span, copy) for span in scrubbed for copy in span.copies if copy.row.state == "lacking"]
    gaps = [(span, copy) for span, copy in gaps if not any(map(is_expiring, span.copies))]
    if not gaps:
        return
    lasting = [(span, copy) for span, copy in gaps if copy.row.repeated and all_are_current(span)]
    gaps = lasting or gaps
    lacking = [copy for _, copy in gaps]
    at_fault = servers_of(copy for span, copy in gaps if should_have_it(copy, span, stream))
    without, keepers = servers_of(lacking), servers_of(copy for span, _ in gaps for copy in span.held)
    is_proven = bool(lasting) and (bool(at_fault) or any(map(removes_as_its_peers_do, lacking)))
    if not lasting:
        reading = "which the next capture will confirm or clear"
    elif any(map(is_counted, lacking)):
        reading = "although its counters include them, so its files are damaged"
    elif at_fault:
        reading = "and retention does not explain that"
    else:
        reading = "and which side missed or made a removal cannot be told"
    extent = extent_of(lacking)
    yield Finding(
        CRITICAL if is_proven else WARNING if lasting else INFO,
        f"{stream.name} on {listed(without)} does not serve {extent.messages:,} of the messages that {listed(keepers)} "
        f"can, in {extent.in_words}, {reading}.",
        proven=is_proven,
        servers=at_fault,
        trusted=set(keepers) - set(without) if at_fault else (),
        mended_by=Sight.SCRUBBED,
        **extent._asdict(),
    )


def is_expiring(copy: Copy) -> bool:
    return copy.replica is not None and copy.replica.retention.earliest_expiry(copy.row.last_ts) < copy.row.observed_at


def all_are_current(span: Span) -> bool:
    """A replica that is behind has not seen the latest removals."""
    replicas = [copy.replica for copy in span.copies if copy.replica]
    return bool(replicas) and not any(replica.behind or replica.server.starting for replica in replicas)


def is_counted(copy: Copy) -> bool:
    replica = copy.replica
    return replica is not None and replica.now.num_deleted == 0 and copy.row.from_seq >= replica.now.first_seq


def removes_as_its_peers_do(copy: Copy) -> bool:
    return copy.replica is not None and not (copy.replica.retention.is_consumed or copy.replica.retention.allow_msg_ttl)


def should_have_it(copy: Copy, span: Span, stream: Stream) -> bool:
    if is_counted(copy):
        return True
    if copy.replica and copy.replica.retention.is_consumed:
        return copy.row.from_seq > given_out(stream, copy.replica.retention)
    return len(span.held) > 1 and removes_as_its_peers_do(copy)


@stream_rule("corrupt_record")
def served_by_none(stream: Stream) -> Iterator[Finding]:
    """The counters include messages that no replica has served at two captures."""
    unserved = [span for span in stream.spans if span.source == "scrub" and not span.held]
    if copies := [copy for span in unserved for copy in span.copies if copy.row.repeated]:
        extent = extent_of(copies)
        is_damage = set(filter(known, (copy.replica.now.num_deleted for copy in copies if copy.replica))) == {0}
        yield Finding(
            CRITICAL if is_damage else INFO,
            f"{stream.name} counts {extent.counted} in {extent.in_words} that {AT_FAULT} cannot serve."
            if is_damage
            else f"No replica serves {extent.in_words} of {stream.name}, which a delete may explain.",
            proven=is_damage,
            servers=servers_of(copies),
            mended_by=Sight.SCRUBBED,
            **extent._asdict(),
        )


@stream_rule("acked_loss")
def canary_loss(stream: Stream) -> Iterator[Finding]:
    """The canary's acknowledged messages are on no replica."""
    gone = [span for span in stream.spans if span.source == "canary" and all(map(is_gone, span.copies))]
    if gone:
        extent = extent_of([copy for span in gone for copy in span.copies])
        yield Finding(
            CRITICAL,
            f"{extent.messages:,} of the canary's acknowledged messages, in {extent.in_words} of {stream.name}, "
            "are gone.",
            is_loss=True,
            is_recurrence=True,
            **extent._asdict(),
        )


def is_gone(copy: Copy) -> bool:
    """A purge is no loss, and a hole on the leader alone says nothing of its peers."""
    return copy.row.state in ("replaced", "unreached") or (copy.row.state == "lacking" and copy.row.server is not None)


@cluster_rule("unobserved")
def unread_account(cluster: Cluster) -> Iterator[Finding]:
    """Probes that were asked for and cannot work must not pass for probes that found nothing.

    One stream may fail for a moment, as when it was deleted since the snapshot. That is not all of them failing.
    """
    for probed in cluster.totals.probed:
        if probed.failure and (probed.cannot_work or not probed.was_read):
            yield Finding(WARNING, f"The probes of the account {probed.account} could not read it ({probed.failure}).")
