"""What ships: the wheel, the images' settings, and the manifests against a real API server, where no pod starts."""

import fnmatch
import json
import os
import re
import shutil
import subprocess
import zipfile
from importlib.metadata import distribution
from unittest.mock import patch

import httpx
import pytest
import typer
import yaml
from hatchling.builders.wheel import WheelBuilder

from mc2f.cli import app
from mc2f.models.options import ModelSpec
from mc2f.server.config import read_config
from mc2f.tables import read_terms
from tests.running import ROOT, free_port, program, run, started, until

pytestmark = pytest.mark.slow

K8S = ROOT / "k8s"
(_SCRAPE,) = yaml.safe_load((K8S / "overlays/monitoring/prometheus.yml").read_text())["scrape_configs"]
METRICS_PORT = _SCRAPE["dns_sd_configs"][0]["port"]


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("cluster"), free_port()
    clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    subprocess.run([program("openssl"), "genrsa", "-out", folder / "key", "2048"], check=True)
    (folder / "tokens").write_text("token,admin,1,system:masters\n")
    etcd = {"listen-client-urls": clients, "advertise-client-urls": clients, "listen-peer-urls": peers}
    etcd |= {"initial-advertise-peer-urls": peers, "initial-cluster": f"default={peers}", "data-dir": "etcd"}
    api = {"etcd-servers": clients, "bind-address": "127.0.0.1", "secure-port": port, "cert-dir": "certs"}
    api |= {"advertise-address": "127.0.0.1", "endpoint-reconciler-type": "none", "token-auth-file": "tokens"}
    api |= {f"service-account-{name}": "key" for name in ("key-file", "signing-key-file", "issuer")}
    url = f"https://127.0.0.1:{port}"

    def start(name, options):
        return started(program(name), *(f"--{key}={value}" for key, value in options.items()), cwd=folder)

    def call(*arguments):
        access = f"--server={url}", "--token=token", "--insecure-skip-tls-verify", f"--cache-dir={folder}/cache"
        done = subprocess.run([program("kubectl"), *access, *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    with start("etcd", etcd), start("kube-apiserver", api):
        until(lambda: httpx.get(f"{url}/readyz", verify=False, headers={"Authorization": "Bearer token"}).is_success)
        yield call


def check_variables(variables):
    """`mc2f serve` must know each of them by its whole name, and accept its value."""
    serve = typer.main.get_command(app).commands["serve"]
    with patch.dict(os.environ, {name: value for name, value in variables.items() if value is not None}):
        parsed = serve.make_context("serve", []).params
    assert variables.keys() <= {f"MC2F_{name.upper()}" for name in parsed}


def apply(kubectl, namespace, *source):
    """Into a namespace that warns of any pod below the restricted security standard, with warnings as errors."""
    kubectl("create", "namespace", namespace)
    kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/warn=restricted")
    return json.loads(
        kubectl("apply", "-n", namespace, "--validate=strict", "--warnings-as-errors", "-o", "json", *source)
    )


@pytest.mark.parametrize(
    "path", ["base", *(f"overlays/{folder.name}" for folder in sorted((K8S / "overlays").iterdir()))]
)
def test_a_kustomization_is_accepted_and_its_parts_find_each_other(kubectl, server, path):
    items = apply(kubectl, path.rpartition("/")[2], "-k", K8S / path)["items"]
    named = {item["kind"]: item for item in items if item["metadata"]["name"] == "mc2f"}
    template = named["Deployment"]["spec"]["template"]
    (container,) = template["spec"]["containers"]
    labels = template["metadata"]["labels"]
    assert (
        named["Service"]["spec"]["selector"] == labels == named["NetworkPolicy"]["spec"]["podSelector"]["matchLabels"]
    )
    assert named["PodDisruptionBudget"]["spec"]["selector"]["matchLabels"] == labels
    assert template["spec"]["enableServiceLinks"] is False
    needs_a_spare = named["Deployment"]["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"] == 0
    assert needs_a_spare != ("nvidia.com/gpu" in container["resources"]["limits"])
    (settings,) = (
        item["data"] for item in items if item["metadata"]["name"] == container["envFrom"][0]["configMapRef"]["name"]
    )
    assert template["spec"]["terminationGracePeriodSeconds"] > int(settings["MC2F_DRAIN_SECONDS"]) + 60
    check_variables(settings)
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    for probe in (container[f"{kind}Probe"]["httpGet"] for kind in ("startup", "readiness", "liveness")):
        assert (server.get(probe["path"]).status_code, ports[probe["port"]]) == (200, METRICS_PORT)
    assert int(settings["MC2F_METRICS_PORT"]) == METRICS_PORT


def test_a_change_of_the_models_reaches_running_pods_and_starts_no_roll_out(kubectl, tmp_path):
    def applied():
        items = json.loads(kubectl("apply", "-n", "reload", "-o", "json", "-k", overlay))["items"]
        return {(item["kind"], item["metadata"]["name"]): item for item in items}

    overlay = shutil.copytree(K8S, tmp_path / "k8s") / "overlays/two-models"
    kubectl("create", "namespace", "reload")
    before, config = applied(), overlay / "config/models.toml"
    config.write_text(config.read_text().replace("0.7", "0.6"))
    after = applied()
    assert after["Deployment", "mc2f"]["spec"] == before["Deployment", "mc2f"]["spec"]
    files = after["ConfigMap", "mc2f-models"]["data"]
    assert files["models.toml"] == config.read_text()
    _, abuse = read_config(config, ModelSpec()).values()
    assert (abuse.spec.thresholds, abuse.spec.terms.name in files) == ({"toxic": 0.6}, True)
    assert read_terms(abuse.spec.terms)[0]


def test_the_jobs_are_accepted(kubectl, tmp_path):
    """KubeRay's own schema is not at hand, so the RayJob's pod templates are checked as such."""
    assert apply(kubectl, "jobs", "-f", K8S / "rescore/job.yaml")["kind"] == "Job"
    cluster = yaml.safe_load((K8S / "rescore/rayjob.yaml").read_text())["spec"]["rayClusterSpec"]
    for number, group in enumerate([cluster["headGroupSpec"], *cluster["workerGroupSpecs"]]):
        pod = {
            "apiVersion": "v1",
            "kind": "PodTemplate",
            "metadata": {"name": f"p{number}"},
            "template": group["template"],
        }
        (tmp_path / "pod.json").write_text(json.dumps(pod))
        kubectl("apply", "--validate=strict", "-f", tmp_path / "pod.json")


def test_compose_is_valid_and_names_targets_and_files_that_exist():
    command = [program("docker-compose"), "--profile", "*", "config", "--format", "json"]
    services = json.loads(subprocess.check_output(command, cwd=ROOT))["services"].values()
    targets = re.findall(r"^FROM \S+ AS (\S+)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)
    assert {service["build"]["target"] for service in services if "build" in service} == {"cpu", "gpu"} <= set(targets)
    volumes = [volume for service in services for volume in service.get("volumes", ())]
    mounted = {volume["source"] for volume in volumes if volume["type"] == "bind"}
    assert str(ROOT / "bundles") in mounted
    for path in mounted:  # Docker would create a missing one, as root's
        assert subprocess.check_output([program("git"), "ls-files", path], cwd=ROOT), f"a fresh clone lacks {path}"
    for service in services:
        if "build" in service:
            # The image demands a key. Compose waives that, so it must publish on loopback alone.
            assert {port["host_ip"] for port in service["ports"]} == {"127.0.0.1"}
            check_variables(service["environment"])
            assert int(service["environment"]["MC2F_METRICS_PORT"]) == METRICS_PORT
            assert [port["target"] for port in service["ports"]] == [8000]


def test_the_image_does_not_start_without_a_key(monkeypatch):
    settings = re.findall(r"^ENV .*", (ROOT / "Dockerfile").read_text(), re.MULTILINE)
    for name, value in re.findall(r"\b(MC2F_(?:HOST|REQUIRE_KEY))=(\S+)", " ".join(settings)):
        monkeypatch.setenv(name, value)
    assert "anyone who can reach 0.0.0.0" in run("serve")


def test_the_wheel_holds_the_notices_of_what_its_bundles_derive_from(tmp_path):
    with zipfile.ZipFile(next(WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"]))) as wheel:
        (name,) = fnmatch.filter(wheel.namelist(), "*.dist-info/licenses/NOTICE")
        notice = " ".join(wheel.read(name).decode().split())
        manifests = fnmatch.filter(wheel.namelist(), "mc2f/models/bundle/*/manifest.json")
        models = [json.loads(wheel.read(name))["classifier"]["base"] for name in manifests]
    assert len(models) == 2
    assert [model for model in models if f"https://huggingface.co/{model} " not in notice] == []
    assert "TERMS AND CONDITIONS FOR USE, REPRODUCTION, AND DISTRIBUTION" in notice  # the Apache License's
    wordnet = distribution("wn").locate_file("wn/data/wordnet-3.0/LICENSE").read_text()
    assert " ".join(wordnet.split()) in notice
