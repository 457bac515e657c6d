from datetime import UTC, datetime

import pytest

from acklake.text.lines import unwrap, unwrap_text

LOGGED = "[7] 2026/12/29 15:27:45.000001 [INF]   Restored 3 messages for stream 'APP > ORDERS'"
AT = datetime(2026, 12, 29, 15, 27, 45, tzinfo=UTC)
PREFIXES = [
    ("", None, None),
    ("> > ", None, None),
    ("[pod/nats-0/nats] ", "nats-0", None),
    ("[pod/nats-0/nats] 2026-12-29T15:27:45.000000000Z ", "nats-0", AT),
    ("2026-12-29T16:27:45+01:00 stderr F ", None, AT),
    ("\x1b[36mnats-1  |\x1b[0m ", "nats-1", None),
    ("nats_1  | 2026-12-29T15:27:45Z ", "nats_1", AT),
    ("Dec 29 15:27:45 host-a nats-server[7]: ", "host-a", None),
    ("2026-12-29T15:27:45+0000 host-a nats-server[7]: ", "host-a", AT),
    ("Tue 2026-12-29 15:27:45 UTC host-a nats-server[7]: ", "host-a", AT),
    ("2026-12-29T15:27:45.0000000Z n2  | ", "n2", AT),
    ("test\tRun the cluster\t2026-12-29T15:27:45.0000000Z ", None, AT),
    ("2026-12-29T15:27:45.000000Z 01O ", None, AT),
    ("> [2026-12-29T15:27:45.000Z] ", None, AT),
    ("2026-12-29 15:27:45 ", None, None),
]


@pytest.mark.parametrize("text", [LOGGED, "          Messages: 3", '  "last_seq": 3,', "| ORDERS | File | 3 |", ""])
@pytest.mark.parametrize(("prefix", "source", "at"), PREFIXES)
def test_a_prefix_is_taken_off_and_tells_what_it_knows(prefix, source, at, text):
    line = unwrap(f"{prefix}{text}\r\n")
    assert (line.text, line.source, line.at) == (text, source, at)


def test_stern_and_dockers_own_file_are_read():
    assert unwrap(f"nats-0 nats {LOGGED}")[:2] == (LOGGED, "nats-0")
    line = unwrap(f'{{"log":"{LOGGED}\\n","stream":"stderr","time":"2026-12-29T15:27:45Z"}}')
    assert (line.text, line.at) == (LOGGED, AT)


@pytest.mark.parametrize(
    "text",
    [
        "2026/12/29 15:27:45.000001 [WRN] Resetting stream cluster state for 'APP > ORDERS'",
        "ORDERS | File | 3",
        "Information for Consumer ORDERS > c1 created 2026-12-29 15:27:43",
        "Leader: ****",
        '{"log": cut off',
    ],
)
def test_a_line_without_a_prefix_stays_whole(text):
    assert unwrap(text) == (text, None, None)


def test_markup_is_taken_off():
    assert unwrap("**Messages:**\xa03").text == "Messages: 3"
    page = '<html><body><pre style="a">{\n"subject": "o.&gt;"}</pre></body></html>'
    assert [line.text for line in unwrap_text(page)] == ["{", '"subject": "o.>"}']
