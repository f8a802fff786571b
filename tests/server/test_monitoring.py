import json
import re
import subprocess

import httpx
import pytest

from tests.running import ROOT, free_port, program, started, until

pytestmark = pytest.mark.slow

MONITORING = ROOT / "k8s/overlays/monitoring"


def test_promtool_passes_the_configuration_the_alerts_and_the_metrics(server):
    promtool = program("promtool")
    subprocess.run([promtool, "check", "config", MONITORING / "prometheus.yml"], check=True)
    subprocess.run([promtool, "test", "rules", ROOT / "tests/server/alerts_test.yml"], check=True)
    subprocess.run([promtool, "check", "metrics"], input=server.get("/metrics").content, check=True)


@pytest.mark.parametrize(("fixture", "model"), [("server", ".*"), ("site", "reviews")], ids=["flags", "config"])
def test_every_dashboard_query_and_alert_has_data_in_a_real_prometheus(request, fixture, model, tmp_path):
    server = request.getfixturevalue(fixture)
    scrape = {
        "job_name": "mc2f",
        "scrape_interval": "500ms",
        "static_configs": [{"targets": [server.metrics_url.removeprefix("http://")]}],
    }
    (tmp_path / "config.yml").write_text(json.dumps({"scrape_configs": [scrape]}))
    address = f"127.0.0.1:{free_port()}"
    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    queries = [target["expr"].replace("$model", model) for panel in panels for target in panel["targets"]]
    queries += set(re.findall(r"mc2f_\w+", (MONITORING / "alerts.yml").read_text()))

    def has_data(query):
        server.classify(["good", "b a d film"])
        response = httpx.get(f"http://{address}/api/v1/query", params={"query": query}, trust_env=False)
        assert response.status_code in {200, 503}, response.text
        return response.is_success and any(row["value"][1] != "NaN" for row in response.json()["data"]["result"])

    options = "--config.file=config.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}"
    with started(program("prometheus"), *options, cwd=tmp_path):
        for query in queries:
            until(lambda query=query: has_data(query), 60)
