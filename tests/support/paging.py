"""A real Alertmanager and a real Prometheus, on loopback."""

import json
import urllib.request
from contextlib import contextmanager
from urllib.parse import urlencode

from tests.support.processes import ROOT, find_tool, free_port, kill, spawn, wait_for


def get(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=10) as answer:
        return answer.read().decode()


class Alertmanager:
    """It passes each alert on to `receiver_url` by itself, and at once."""

    def __init__(self, folder, receiver_url):
        self.folder, self.address = folder, f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.address}"
        route = {"receiver": "hook", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"}
        receivers = [{"name": "hook", "webhook_configs": [{"url": receiver_url}]}]
        (folder / "alertmanager.yml").write_text(json.dumps({"route": route, "receivers": receivers}))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        program = find_tool("prometheus-alertmanager", "apt-get install prometheus-alertmanager")
        files = (f"--config.file={self.folder}/alertmanager.yml", f"--storage.path={self.folder}/alerts")
        ports = (f"--web.listen-address={self.address}", "--cluster.listen-address=")
        self.process = spawn([program, *files, *ports], self.folder / "alertmanager.log")
        wait_for(lambda: get(f"{self.url}/-/ready"), "Alertmanager")

    def stop(self):
        kill(self.process)

    def firing(self, **labels):
        alerts = json.loads(get(f"{self.url}/api/v2/alerts"))
        return [alert for alert in alerts if labels.items() <= alert["labels"].items()]


@contextmanager
def scraping(folder, target):
    """Prometheus with the shipped rules. Yields a function that answers a query."""
    job = {"job_name": "acklake", "static_configs": [{"targets": [target]}]}
    config = {"global": {"scrape_interval": "2s", "evaluation_interval": "2s"}, "scrape_configs": [job]}
    (folder / "prometheus.yml").write_text(json.dumps(config | {"rule_files": [f"{ROOT}/infra/prometheus/alerts.yml"]}))
    files, address = (f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/tsdb"), free_port()
    command = [
        find_tool("prometheus", "apt-get install prometheus"),
        *files,
        f"--web.listen-address=127.0.0.1:{address}",
    ]
    process = spawn(command, folder / "prometheus.log")

    def ask(query):
        return json.loads(get(f"http://127.0.0.1:{address}/api/v1/query?{urlencode({'query': query})}"))["data"][
            "result"
        ]

    try:
        yield ask
    finally:
        kill(process)
