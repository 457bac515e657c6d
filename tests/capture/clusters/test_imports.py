"""Which cluster saved replies belong to. The inputs are recordings, edited to be of other servers."""

import json
import re
import shutil
import tarfile
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from acklake.lake import raw
from tests.capture.evidence import read, records_of
from tests.support.command import run_command
from tests.support.lakes import CASE, storage_of
from tests.support.processes import ROOT

OTHERS = {"n1": "s1", "n2": "s2", "n3": "s3"}


@pytest.fixture
def saved(corpus):
    """Copies a round. With `twin`, it is of servers with ids and streams of their own."""

    def save(folder, number=1, *, names=None, twin=False, days=0, domain=None, name="lab"):
        def renamed(text):
            return re.sub(r"\bn\d\b", lambda found: (names or {}).get(found[0], found[0]), text)

        def moved(found):
            return (datetime.fromisoformat(found[0]) + timedelta(days=days)).isoformat()

        Path(folder).mkdir(parents=True, exist_ok=True)
        for file in (corpus / CASE / f"{number:02}").glob("*[sr]z.json"):
            text = re.sub(r"20\d\d-\d\d-\d\dT\d\d:\d\d:\d\d", moved, renamed(file.read_text()))
            text = re.sub(r"S-R\dF-", r"\g<0>twin", text) if twin else text
            reply = json.loads(text.replace('"lab"', f'"{name}"'))
            reply["server_id"] += f"{twin}{days}"
            if domain:
                reply.setdefault("config", {})["domain"] = domain
                reply["leaf"] = {"remotes": [{}]} if domain != "hub" else {}
            Path(folder, renamed(file.name)).write_text(json.dumps(reply))
        return folder

    return save


def imported(*arguments):
    return [landed["cluster"] for landed in run_command("import", *arguments, "--format", "json").json]


def servers_by_cluster():
    storage = storage_of("lake")
    manifests = [raw.open_capture(storage, capture_id) for capture_id in raw.inbox(storage)]
    stored = {each.cluster: storage.read(each.key(raw.SNAPSHOT_FILE)) for each in manifests}
    return {name: [record.server for record in raw.unpack_records(packed)] for name, packed in stored.items()}


@pytest.mark.parametrize("other", [{"names": OTHERS}, {"names": OTHERS, "twin": True, "days": 9}, {"twin": True}])
def test_two_clusters_of_one_name_stay_apart_and_the_user_is_told(saved, other):
    assert imported(saved("prod")) == ["lab"]
    told = run_command("import", saved("staging", **other)).err
    assert "lab~2" in told
    assert "--cluster NAME" in told
    assert imported(saved("staging-2", 2, **other), saved("prod-2", 2)) == ["lab~2", "lab"]
    assert "Added 0 captures" in run_command("import", "staging", "prod").out


def test_two_clusters_of_one_name_in_one_folder(saved):
    saved("both", names=OTHERS, twin=True)
    assert imported(saved("both")) == ["lab", "lab~2"]
    assert sorted(servers_by_cluster().values()) == [["n1", "n2", "n3"], ["s1", "s2", "s3"]]


def test_servers_that_are_replaced_one_by_one_stay_one_cluster(saved):
    steps = [dict(list(OTHERS.items())[:count]) for count in range(4)]
    folders = [saved(f"day-{day}", names=names, days=day, twin=day > 1) for day, names in enumerate(steps)]
    assert [imported(folder) for folder in folders] == [["lab"]] * 4


@pytest.mark.parametrize("later", [{"twin": True}, {"names": OTHERS}], ids=["new streams", "new servers"])
def test_a_cluster_that_comes_back_changed_is_the_same(saved, later):
    assert imported(saved("before"), saved("after", days=1, **later)) == ["lab", "lab"]


def test_a_name_that_the_user_gives_is_not_questioned(saved):
    assert imported(saved("a"), saved("b", names=OTHERS, twin=True), "--cluster", "prod") == ["prod", "prod"]


@pytest.mark.parametrize("judged", [True, False])
def test_an_older_lake_keeps_its_name_for_its_own_servers(saved, corpus, judged):
    with tarfile.open(ROOT / "tests" / "data" / "lake-format-1.tar.xz") as archive:
        archive.extractall(filter="data")
    assert "Added 0 captures" in run_command("import", corpus / CASE / "01", "--cluster", "prod").out
    if judged:
        shutil.rmtree("lake/inbox")
    assert imported(saved("staging", names=OTHERS, twin=True, name="prod")) == ["prod~2"]
    assert imported(saved("own", 4, name="prod")) == ["prod"]


@pytest.mark.parametrize("hubs_domain", ["hub", None])
def test_a_leaf_with_its_own_domain_is_a_cluster_of_its_own(saved, hubs_domain):
    leaf = {"names": {"n1": "e1", "n2": "e2", "n3": "e3"}, "twin": True, "domain": "edge"}
    saved("round", **leaf)
    imported(saved("round", domain=hubs_domain), "--cluster", "prod")
    assert servers_by_cluster() == {"prod": ["n1", "n2", "n3"], "prod.edge": ["e1", "e2", "e3"]}
    assert imported(saved("leaf-alone", 2, **leaf), "--cluster", "prod") == ["prod.edge"]


def test_a_domain_that_is_set_by_a_rolling_restart_splits_nothing(saved):
    saved("during", 2)
    shutil.copy(Path(saved("after", 2, domain="hub"), "n1.jsz.json"), "during")
    folders = saved("before"), "during", saved("later", 3, domain="hub")
    assert [imported(folder, "--cluster", "prod") for folder in folders] == [["prod"]] * 3


def test_a_listing_of_some_streams_says_what_is_missing(saved):
    file = Path(saved("round"), "n1.jsz.json")
    jsz = json.loads(file.read_text())
    file.write_text(json.dumps(jsz | {"streams": 500}))

    n1, n2, _ = records_of(read("round")[0]).values()

    assert (n1.partial, bool(n1.jsz), n2.partial, n2.error) == (True, True, False, None)
    assert f"lists {jsz['streams']} of its 500 streams; take http://HOST:8222/jsz?" in n1.error


def test_a_leaf_with_a_stream_of_the_same_name_does_not_hide_the_hubs_rollback(saved):
    for number in (1, 2):
        saved(f"rounds/{number}", number, domain="hub")
        leaf = saved(f"rounds/{number}", names={"n1": "e1", "n2": "e2", "n3": "e3"}, twin=True, domain="edge")
        for file in Path(leaf).glob("e?.jsz.json"):
            now = json.loads(Path(leaf, "n1.jsz.json").read_text())["now"]
            file.write_text(json.dumps(json.loads(file.read_text()) | {"now": now}))

    findings = run_command("check", "rounds", "--cluster", "prod", "--format", "json", code=2).json["findings"]

    critical = {(row["cluster"], row["rule"]) for row in findings if row["severity"] == "critical"}
    assert ("prod", "sequence_regression") in critical
    assert {cluster for cluster, _ in critical} == {"prod"}
