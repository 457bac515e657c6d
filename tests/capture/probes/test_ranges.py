"""The arithmetic of ranges, against plain sets."""

from hypothesis import given
from hypothesis import strategies as st

from acklake.capture.probes.progress import Dispute
from acklake.capture.probes.scrub import _first_unread, _unread_part
from acklake.capture.spans import joined, spans_of
from acklake.model.readings import Entry

RANGES = st.lists(st.tuples(st.integers(1, 40), st.integers(0, 8)).map(lambda pair: (pair[0], sum(pair))), max_size=6)
REPLICA = st.dictionaries(st.integers(1, 30), st.sampled_from([b"a", b"a", b"a", b"b"]))


def members(ranges):
    return {seq for low, high in ranges for seq in range(low, high + 1)}


@given(RANGES, RANGES)
def test_the_next_range_to_read_is_the_newest_whole_gap(read, wanted):
    unread = next(filter(None, (members([one]) - members(read) for one in wanted)), None)
    gap = _first_unread(read, wanted)
    if unread is None:
        assert gap is None
    else:
        assert members([gap]) <= unread
        assert gap[1] == max(unread)
        assert gap[0] - 1 not in unread


def test_a_dispute_that_the_budget_cut_short_goes_on_from_there():
    dispute = Dispute(from_seq=10, to_seq=5000, states={"n1": "held", "n2": "lacking"}, repeated=True)
    assert _unread_part(dispute, [(10, 400)], first=1) == dispute.model_copy(update={"from_seq": 401})
    assert _unread_part(dispute, [(11, 400)], first=1) == dispute
    assert _unread_part(dispute, [(300, 5000)], first=300) is None


@given(st.lists(st.tuples(*[st.sampled_from([b"a", b"b", b""])] * 3), max_size=12))
def test_messages_read_one_at_a_time_join_into_the_spans_of_one_batch(digests):
    def summary(span):
        agreeing = [[one.digest == other.digest for other in span.copies] for one in span.copies]
        return span.model_dump(exclude={"copies": {"__all__": {"digest"}}}), agreeing

    servers, spans = ["n1", "n2", "n3"], []
    rows = [
        [Entry(seq, "held", seq * 10**9, digest) if digest else Entry(seq, "lacking") for digest in row]
        for seq, row in enumerate(digests, 1)
    ]
    for (span,) in (spans_of(servers, [row]) for row in rows):
        spans[-1:] = [both] if spans and (both := joined(spans[-1], span)) else [*spans[-1:], span]
    assert list(map(summary, spans)) == list(map(summary, spans_of(servers, rows)))


@given(st.fixed_dictionaries(dict.fromkeys(("n1", "n2", "n3"), REPLICA)), st.sampled_from([0, 2, 1000]))
def test_spans_say_exactly_who_holds_what_and_who_agrees(replicas, unbroken):
    anywhere = sorted(set().union(*replicas.values()))
    rows = [
        [Entry(seq, "held", 1, held[seq]) if seq in held else Entry(seq, "lacking") for held in replicas.values()]
        for seq in anywhere
    ]

    spans = list(spans_of(list(replicas), rows, unbroken))

    inside = [[seq for seq in anywhere if span.from_seq <= seq <= span.to_seq] for span in spans]
    assert [seq for sequences in inside for seq in sequences] == anywhere
    assert all(span.messages == span.to_seq - span.from_seq + 1 for span in spans[:unbroken])
    for span, sequences in zip(spans, inside, strict=True):
        assert span.messages == len(sequences)
        for seq in sequences:
            for one in span.copies:
                assert (one.state == "held") == (seq in replicas[one.server])
                for other in span.copies:
                    same = replicas[one.server].get(seq) == replicas[other.server].get(seq)
                    assert (one.digest == other.digest) == same
