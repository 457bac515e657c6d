import pytest

from tests.capture.saved.pastes.support import told_of


def scrape(server, last, first=1):
    labels = f'account="APP",server_name="{server}",stream_leader="n1",stream_name="S",stream_raft_group="S-R2F-a"'
    figures = {"first_seq": first, "last_seq": last, "total_messages": last - first + 1}
    lines = (f"jetstream_stream_{name}{{{labels}}} {value:.7g}\n" for name, value in figures.items())
    return "# TYPE jetstream_stream_first_seq gauge\n" + "".join(lines)


BOTH = scrape("n1", 12_345_670) + scrape("n2", 12_345_670)


@pytest.mark.parametrize(
    ("text", "faults", "words"),
    [
        pytest.param(BOTH, [], None, id="level"),
        pytest.param(BOTH.replace("} ", "}\n").replace('",', '", '), [], None, id="from Prometheus' page"),
        pytest.param(scrape("n1", 9), [], "may have more replicas", id="one of two"),
        pytest.param(scrape("n1", 900) + scrape("n2", 900, 500), ["replica_divergence"], "499", id="a front is gone"),
        pytest.param(
            BOTH + scrape("n1", 70) + scrape("n2", 70), ["sequence_regression"], "12,345,670 to 70", id="a fall"
        ),
        pytest.param(BOTH[:-6], [], "is cut off", id="cut off"),
        pytest.param(BOTH.replace("} 1\n", "} 1,5\n"), [], "no plain number", id="edited"),
        pytest.param('gnatsd_varz_mem{server_id="a"} 1\n', [], "-jsz=all", id="no streams"),
    ],
)
def test_an_exporters_text(text, faults, words):
    found = told_of(text)
    assert [rule for rule, *_ in found.faults] == faults
    assert words in found.text if words else found.is_ok
