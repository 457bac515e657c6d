"""The Helm chart, before a real API server, and the pod's command as an unprivileged user."""

import json
import os
import pwd
import ssl
import subprocess
import sys
import tempfile
import urllib.request
from contextlib import ExitStack
from pathlib import Path

import pytest
import trustme
import yaml

from acklake.lake.spark.jars import lake_jars
from acklake.settings import Settings
from tests.support.damage import fill_blocks
from tests.support.nats_cluster import NatsCluster
from tests.support.processes import ROOT, find_tool, free_port, kill, spawn, wait_for
from tests.support.serving import Serve

pytestmark = pytest.mark.system

CHART = ROOT / "infra" / "chart"
LEAST = {"image": {"repository": "acklake"}, "settings": {"clusters": {"prod": {"urls": ["http://nats:8222"]}}}}
MOST = LEAST | {
    "settings": LEAST["settings"] | {"lake": "s3://bucket/lake"},
    "persistence": {"enabled": False},
    "secrets": {"asVariables": ["pager"], "asFiles": ["nats-creds"]},
    "awayFromNats": {"required": True},
    "serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
    "prometheusRule": {"enabled": True},
}


def helm(*arguments, values):
    Path("values.json").write_text(json.dumps(values))
    command = [find_tool("helm", "make servers"), *arguments, CHART, "--values", "values.json"]
    environment = {"HOME": str(Path.cwd()), "KUBECONFIG": str(Path("kubeconfig").resolve())}
    return subprocess.run(command, capture_output=True, text=True, env=environment, check=False)


def rendered(values):
    done = helm("template", "acklake", values=values)
    assert done.returncode == 0, done.stderr
    return {each["kind"]: each for each in yaml.safe_load_all(done.stdout) if each}


@pytest.fixture
def api(tmp_path):
    """Calls a real kube-apiserver, for which it also writes ./kubeconfig."""
    authority, (store, peer, port) = trustme.CA(), (free_port() for _ in range(3))
    certificate = authority.issue_cert("127.0.0.1")
    certificate.private_key_and_cert_chain_pem.write_to_path("server.pem")
    authority.cert_pem.write_to_path("ca.pem")
    Path("tokens.csv").write_text("dummy-token,admin,1,system:masters\n")
    url, etcd = f"https://127.0.0.1:{port}", f"http://127.0.0.1:{store}"
    config = {
        "clusters": [{"name": "lab", "cluster": {"server": url, "certificate-authority": "ca.pem"}}],
        "users": [{"name": "lab", "user": {"token": "dummy-token"}}],
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
    }
    Path("kubeconfig").write_text(json.dumps(config | {"current-context": "lab"}))
    flags = {
        "etcd": {"listen-client-urls": etcd, "advertise-client-urls": etcd}
        | {"listen-peer-urls": f"http://127.0.0.1:{peer}"},
        "kube-apiserver": {"etcd-servers": etcd, "bind-address": "127.0.0.1", "secure-port": port}
        | {"advertise-address": "127.0.0.1", "endpoint-reconciler-type": "none", "token-auth-file": "tokens.csv"}
        | {"service-account-issuer": url, "service-cluster-ip-range": "10.0.0.0/24"}
        | dict.fromkeys(("tls-cert-file", "tls-private-key-file"), "server.pem")
        | dict.fromkeys(("service-account-key-file", "service-account-signing-key-file"), "server.pem"),
    }
    tls = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile="ca.pem"))

    def call(path, body=None):
        headers = {"Authorization": "Bearer dummy-token", "Content-Type": "application/json"}
        request = urllib.request.Request(url + path, body and json.dumps(body).encode(), headers)
        with urllib.request.build_opener(urllib.request.ProxyHandler({}), tls).open(request, timeout=30) as answer:
            return answer.read()

    with ExitStack() as stack:
        for program, options in flags.items():
            command = [find_tool(program, "make servers"), *(f"--{name}={value}" for name, value in options.items())]
            stack.callback(kill, spawn(command, tmp_path / f"{program}.log"))
        wait_for(lambda: call("/readyz"), "kube-apiserver")
        yield call


def test_it_installs_and_its_pod_meets_the_restricted_standard(api):
    for kind in ("ServiceMonitor", "PrometheusRule"):  # the operator's own definitions would check their fields too
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        spec = {"group": "monitoring.coreos.com", "scope": "Namespaced"}
        spec |= {"names": {"kind": kind, "plural": f"{kind.lower()}s"}}
        spec |= {"versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}]}
        definition = {"metadata": {"name": f"{kind.lower()}s.monitoring.coreos.com"}, "spec": spec}
        api("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
    for space, values in {"least": LEAST, "most": MOST}.items():
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        api("/api/v1/namespaces", {"metadata": {"name": space, "labels": labels}})
        for command in (("lint", "--strict"), ("install", "--namespace", space, "acklake")):
            done = helm(*command, values=values)
            assert done.returncode == 0, done.stdout + done.stderr
        pod = json.loads(api(f"/apis/apps/v1/namespaces/{space}/deployments/acklake"))["spec"]["template"]
        api(f"/api/v1/namespaces/{space}/pods?dryRun=All", pod | {"metadata": {"name": "acklake"}})
    assert rendered(MOST)["PrometheusRule"]["spec"] == yaml.safe_load(
        (ROOT / "infra/prometheus/alerts.yml").read_text()
    )


@pytest.mark.parametrize(
    ("values", "cause"),
    [({"image": LEAST["image"]}, "nothing to watch"), (LEAST | {"persistence": {"enabled": False}}, "would be lost")],
)
def test_values_that_cannot_work_are_refused(values, cause):
    assert cause in helm("template", "acklake", values=values).stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_the_pods_command_judges_a_cluster_as_a_user_who_has_no_home(tmp_path):
    nobody = pwd.getpwnam("nobody")
    with NatsCluster(tmp_path / "nats") as cluster, tempfile.TemporaryDirectory() as mounts:
        fill_blocks(cluster, "ORDERS")
        settings = {"clusters": {"prod": {"urls": cluster.monitoring_urls}}, "metrics": {"most_series": 10}}
        text = json.dumps(rendered(LEAST | {"settings": settings}))
        for mount in ("/var/lib/acklake", "/etc/acklake"):
            text = text.replace(mount, mounts + mount)
            Path(mounts + mount).mkdir(parents=True)
        objects = json.loads(text)
        (container,) = objects["Deployment"]["spec"]["template"]["spec"]["containers"]
        variables = {each["name"]: each["value"] for each in container["env"]}
        Path(variables["ACKLAKE_CONFIG"]).write_text(objects["ConfigMap"]["data"]["acklake.toml"])
        Path(mounts).chmod(0o755)
        os.chown(f"{mounts}/var/lib/acklake", nobody.pw_uid, nobody.pw_gid)

        jars = str(lake_jars(Settings(), s3=False)[0].parent)
        serve = Serve(tmp_path, **variables, HOME="/nonexistent", ACKLAKE_SPARK_JARS=jars)
        serve.folder = f"{mounts}/var/lib/acklake"
        # It may read this checkout and its Python wherever they are, as it may read the image.
        may_read = ("--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search")
        user = ("setpriv", f"--reuid={nobody.pw_uid}", f"--regid={nobody.pw_gid}", "--clear-groups", *may_read)
        on_loopback = {"0.0.0.0": "127.0.0.1", "9422": serve.port}
        serve.command = [*user, sys.executable, "-m", "acklake", *(on_loopback.get(a, a) for a in container["args"])]
        with serve:
            serve.wait_for(lambda: 'acklake_servers_answered{cluster="prod"} 3' in serve.get("metrics"), "a verdict")
            assert serve.get(container["livenessProbe"]["httpGet"]["path"].lstrip("/")) == "ok\n"
            serve.stop()
        assert not [message for message in serve.messages if "failed" in message]
