"""Ledgers as people save them, and the cluster that they land in. No JVM."""

import base64
import gzip
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from acklake.capture.files import read_evidence
from acklake.capture.ledgers import ledger_file
from acklake.capture.ledgers.reading import MOST_BAD_LINES, read_ledger
from acklake.lake.raw import land
from acklake.lake.state import all_state
from acklake.lake.storage.base import FolderStorage
from acklake.model.readings import id_digest
from tests.support.command import run_command
from tests.support.lakes import CASE, storage_of
from tests.support.ledgers import acks, capture_of, json_lines, sha256, stored, write

A, B = sha256("a"), sha256("b")
ROWS = [
    {"stream": "ORDERS", "seq": 999, "time": "2030-01-01T00:00:01.25Z", "msg_id": "order-1", "sha256": A},
    {"stream": "ORDERS", "seq": 1234, "time": "2030-01-01T00:00:02.5Z", "msg_id": "order-2", "sha256": B},
]
HEADER = "stream,seq,time,msg_id,sha256\n"
CSV = HEADER + "".join(",".join(map(str, row.values())) + "\n" for row in ROWS)


def with_times(first, second):
    return [ROWS[0] | {"time": first}, ROWS[1] | {"time": second}]


SAVED = {
    "CSV": CSV,
    "a BOM and CRLF": b"\xef\xbb\xbf" + CSV.replace("\n", "\r\n").encode(),
    "UTF-16 with tabs": CSV.replace(",", "\t").encode("utf-16"),
    "gzip": gzip.compress(json_lines(ROWS).encode()),
    "German Excel": "sep=;\n" + CSV.replace(",", ";").replace("1234;", "1.234;") + ";;;;\n",
    "a title and blank lines": "Acks of Monday\n\n" + CSV.replace("\n", "\n\n"),
    "other names": CSV.replace(HEADER, "Stream Name, STREAM_SEQ, Timestamp (UTC), Nats-Msg-Id, Digest\n"),
    "thousands and floats": CSV.replace("1234,", '"1,234",').replace("999,", "999.0,"),
    "scientific notation": [ROWS[0] | {"time": "1.89345600125e+18"}, ROWS[1] | {"seq": "1.234E+03"}],
    "two files joined": CSV + "\ufeff" + CSV,
    "no last line end": CSV.rstrip(),
    "a payload column": CSV.replace("\n", ',"{""card"": 4111,\n4111}"\n').replace(
        '"{""card"": 4111,\n4111}"', "body", 1
    ),
    "an array": json.dumps(ROWS[::-1]),
    "an indented array": json.dumps(ROWS, indent=2),
    "an array in an object": json.dumps({"count": 2, "acks": ROWS}, indent=2),
    "as jq prints it": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "a logger's prefix": "".join(f"12:00 INFO {json.dumps(row)}\n" for row in ROWS),
    "a nested ack": [{"ack": {"stream": row["stream"], "seq": row["seq"]}} | dict([*row.items()][2:]) for row in ROWS],
    "seconds": with_times(1893456001.25, "1893456002,5"),
    "milliseconds and microseconds": with_times(1893456001250, "1,893,456,002,500,000"),
    "Java": with_times("2030-01-01T00:00:01.250Z[UTC]", "2030-01-01T01:00:02.500+01:00[Europe/Berlin]"),
    "nanoseconds": with_times(1893456001250000999, "2030-01-01T00:00:02.500000999Z"),
    "zones": with_times("2030-01-01 01:00:01.25+01", "2029-12-31 19:00:02.5 -0500 EST m=+0.1"),
    "no zone": with_times("2030-01-01 00:00:01.25", "2030/01/01 0:00:02.5"),
    "other digests": [
        ROWS[0] | {"sha256": f"sha256:{A.upper()}"},
        ROWS[1] | {"sha256": base64.b64encode(bytes.fromhex(B)).decode()},
    ],
    "a duplicate with no id": [*ROWS, {"stream": "ORDERS", "seq": 999, "time": 1893456009, "duplicate": True}],
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_the_same_acks_are_the_same_capture(content, tmp_path):
    storage = FolderStorage(tmp_path / "lake")
    plain, _ = land(storage, capture_of(ROWS))
    capture = capture_of(content)

    assert capture.rejects == ()
    assert land(storage, capture)[0].capture_id == plain.capture_id


def test_only_the_listed_fields_are_kept_and_ids_only_as_digests():
    capture = capture_of([ROWS[1] | {"payload": "4111"}, ROWS[0] | {"account": "APP", "duplicate": True}])

    ack = {"account": "APP", "stream": "ORDERS"}
    assert stored(capture) == [
        ack | {"seq": 999, "time": "2030-01-01T00:00:01.250000Z", "message_id": id_digest("order-1")},
        ack | {"seq": 1234, "time": "2030-01-01T00:00:02.500000Z", "message_id": id_digest("order-2"), "digest": B},
    ]
    assert (capture.kind, capture.captured_at.isoformat()) == ("ledger", "2030-01-01T00:00:02.500000+00:00")


def test_a_row_number_is_no_message_id():
    rows = stored(capture_of("id,stream,seq,time\n17,S,1,1893456001\norder-2,S,2,1893456002\n"))
    assert [row.get("message_id") for row in rows] == [None, id_digest("order-2")]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("ORDERS,secret,1893456001,,", "not a whole number"),
        ("ORDERS,0,1893456001,secret,", "not a whole number"),
        ("ORDERS,5.5,1893456001,secret,", "not a whole number"),
        ("ORDERS,1.23457E+11,1893456001,secret,", "not a whole number"),
        ("ORDERS,,1893456001,secret,", "has no sequence"),
        ("ORDERS,5,01/02/2030 10:00,secret,", "neither RFC 3339"),
        ("ORDERS,5,1.89346E+12,secret,", "neither RFC 3339"),
        ("ORDERS,5,2030-01-01,secret,", "neither RFC 3339"),
        ("ORDERS,5,0001-01-01T00:00:00Z,secret,", "not between the years"),
        ("ORDERS,5,1893456001,,secret", "not a SHA-256"),
        ("a secret.payload,5,1893456001,,", "no stream's name"),
        (f"ORDERS,1,234,1893456001,secret,{A}", "more fields than the header"),
        ('ORDERS,5,1893456001,"secret,', "quotes do not match"),
    ],
)
def test_a_bad_line_is_set_aside_without_its_content(line, reason):
    capture = capture_of(CSV.replace("\nORDERS,1234", f"\n{line}\nORDERS,1234"))

    ((number, said),) = [(reject.line, reject.reason) for reject in capture.rejects]
    assert (number, reason in said, "secret" in said) == (3, True, False)
    assert capture.files == capture_of(ROWS).files


@pytest.mark.parametrize(
    "text",
    [
        json_lines(ROWS),
        json.dumps(ROWS, indent=1),
        CSV,
        "stream,time,seq\nS,1893456001,1233\nS,1893456002,1234\n",
        "stream,seq,time\nS,1,2030-01-01T10:00:01+01:00\nS,2,2030-01-01T10:00:02+01:00\n",
        "stream,seq,time,msg_id\nS,1,1893456001,order-11\nS,2,1893456002,order-12\n",
    ],
)
def test_a_file_that_is_cut_off_anywhere_gives_no_ack_that_it_did_not_have(text):
    whole = read_ledger(text).acks
    first_is_whole = next(end for end in range(len(text)) if read_ledger(text[:end]).acks & whole)
    assert len(whole) == 2
    for end in range(first_is_whole, len(text)):
        assert read_ledger(text[:end]).acks <= whole, text[:end]


def test_gzip_that_is_cut_off_is_read_as_far_as_it_goes():
    capture = capture_of(gzip.compress(json_lines(acks(1, 2000, 0, "a")).encode())[:-3000])

    assert 1000 < len(stored(capture)) < 2000
    assert "gzip data is cut off" in capture.rejects[-1].reason


@given(st.sampled_from([CSV, json_lines(ROWS), json.dumps(ROWS, indent=1)]), st.integers(0, 300), st.text(max_size=9))
def test_damage_never_crashes_the_reader(text, place, junk):
    assert len(read_ledger(text[:place] + junk + text[place + 3 :]).acks) <= 2


def test_many_bad_lines_are_counted():
    capture = capture_of(CSV + "S,1,never\n" * (MOST_BAD_LINES + 500))
    assert (len(capture.rejects), capture.rejects[-1].reason) == (1001, "500 more lines could not be read")


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (HEADER, "no ack in it"),
        ([{"stream": "S", "seq": 1}], "it has no time"),
        (CSV + " " * 1000, "larger than the limit"),
        ([{"type": "io.nats.jetstream.advisory.v1.nak", **ROWS[0]}], "no evidence"),
    ],
)
def test_a_file_of_no_use_gets_one_line(content, said, monkeypatch):
    monkeypatch.setattr(ledger_file, "MAX_DOCUMENT_BYTES", 1000)
    (line,) = run_command("import", write(content), code=3).err.splitlines()
    assert said in line


def test_no_other_evidence_passes_for_a_ledger(corpus):
    reports = Path(__file__).parents[2] / "data" / "reports"
    assert {capture.kind for capture in read_evidence([corpus / CASE, reports], Path())} == {"snapshot"}


def cluster_of_ledger(*arguments):
    past = with_times("2020-01-01T00:00:01Z", "2020-01-01T00:00:02Z")  # one from the future is set aside
    landed = run_command("import", write(past), *arguments, "--format", "json")
    (ledger,) = [row for row in landed.json if row["kind"] == "ledger"]
    waiting = [{"capture_id": ledger["capture_id"], "cluster": ledger["cluster"]}] if ledger["cluster"] else []
    assert all_state(storage_of("lake"), "unchecked_ledgers") == waiting
    assert ("judged alone" in landed.err) == (ledger["cluster"] is None)
    return ledger["cluster"]


def test_it_belongs_to_the_only_configured_cluster():
    write('[clusters.prod]\nurls = ["http://127.0.0.1:1"]\n', "acklake.toml")
    assert cluster_of_ledger() == "prod"


def test_it_belongs_to_the_cluster_of_the_other_inputs(corpus):
    assert cluster_of_ledger(corpus / CASE / "01") == "lab"


@pytest.mark.parametrize(("in_lake", "expected"), [([], None), (["east"], "east"), (["east", "west"], None)])
def test_it_belongs_to_the_only_cluster_in_the_lake(corpus, in_lake, expected):
    for name in in_lake:
        run_command("import", corpus / CASE / "01", "--cluster", name)
    assert cluster_of_ledger() == expected
