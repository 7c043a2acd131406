"""The files that need Docker or Kubernetes to run. test_two_hosts.py runs the scripts."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import jsonschema
import pytest
import yaml

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def read(name):
    return yaml.safe_load((DEPLOY / name).read_text())


def closed(schema):
    """The schema, refusing the keys that Kubernetes would drop in silence."""
    if "properties" in schema:
        properties = {name: closed(part) for name, part in schema["properties"].items()}
        schema = {"additionalProperties": False} | schema | {"properties": properties}
    return schema | {"items": closed(schema["items"])} if "items" in schema else schema


def test_the_rayjob_fits_kuberays_schema_and_a_misspelt_key_does_not():
    if "COSEED_REFERENCE_DATA" not in os.environ:
        pytest.skip("COSEED_REFERENCE_DATA does not name a folder with kuberay-rayjob-crd.yaml")
    text = Path(os.environ["COSEED_REFERENCE_DATA"], "kuberay-rayjob-crd.yaml").read_text()
    versions = {entry["name"]: entry for entry in yaml.load(text, yaml.CSafeLoader)["spec"]["versions"]}
    job = read("rayjob.yaml")
    validator = jsonschema.Draft4Validator(
        closed(versions[job["apiVersion"].split("/")[1]]["schema"]["openAPIV3Schema"])
    )
    validator.validate(job)
    job["spec"]["rayClusterSpec"]["workerGroupSpecs"][0]["replica"] = 1
    assert not validator.is_valid(job)


def test_the_rayjob_needs_a_token_exposes_nothing_and_ends():
    job = read("rayjob.yaml")["spec"]
    cluster, head = job["rayClusterSpec"], job["rayClusterSpec"]["headGroupSpec"]
    assert cluster["authOptions"] == {"mode": "token"}
    assert (head["serviceType"], head["enableIngress"], job["shutdownAfterJobFinishes"]) == ("ClusterIP", False, True)
    assert f"'ray[default]=={cluster['rayVersion']}'" in (DEPLOY / "Dockerfile").read_text()


def test_compose_publishes_no_port_and_has_no_route_out():
    compose = read("compose.yaml")
    for service in compose["services"].values():
        assert not {"ports", "network_mode"} & set(service)
        assert all(compose["networks"][name]["internal"] for name in service["networks"])


def test_every_service_demands_a_token_and_the_head_waits_for_as_many_workers_as_start():
    services = read("compose.yaml")["services"]
    for service in services.values():
        assert service["environment"]["RAY_AUTH_TOKEN"].startswith("${RAY_AUTH_TOKEN:?")
    assert services["head"]["command"][1] == services["worker"]["deploy"]["replicas"] == "${WORKERS:-2}"


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="docker-compose is not installed")
def test_compose_accepts_the_file_only_with_a_token(tmp_path):
    def config(**variables):
        command = ["docker-compose", "--file", DEPLOY / "compose.yaml", "config", "--format", "json"]
        env = {"PATH": os.environ["PATH"], "PWD": str(tmp_path)} | variables
        return subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)

    assert "RAY_AUTH_TOKEN" in config().stderr
    services = json.loads(config(RAY_AUTH_TOKEN="secret", WORKERS="5").stdout)["services"]
    assert (services["head"]["command"][1], services["worker"]["deploy"]["replicas"]) == ("5", 5)


def test_composes_object_store_fits_in_its_shared_memory():
    code = "from ray._private.utils import resolve_object_store_memory as size; print(size(2**40))"
    for service in read("compose.yaml")["services"].values():
        assert service["shm_size"] == "2gb"
    env = os.environ | service["environment"]
    assert int(subprocess.check_output([sys.executable, "-c", code], env=env)) < 2 * 2**30


def test_composes_commands_follow_the_head_and_do_not_end_with_a_worker():
    commands = re.findall(r"^#   (docker .*)", (DEPLOY / "compose.yaml").read_text(), re.M)
    assert not re.search("--exit-code-from|--abort-on", " ".join(commands))
    assert f"docker wait {read('compose.yaml')['services']['head']['container_name']} " in " ".join(commands)


def test_the_rayjob_names_the_dockerfiles_image_and_the_kuberay_that_it_needs():
    job = (DEPLOY / "rayjob.yaml").read_text()
    assert set(re.findall(r"image: (\S+)", job)) == set(re.findall(r"--tag (\S+)", (DEPLOY / "Dockerfile").read_text()))
    assert "1.5.1 or later" in job


def test_the_image_gets_every_package_and_the_settings_of_a_node():
    dockerfile = (DEPLOY / "Dockerfile").read_text()
    copied = {name for line in re.findall(r"^COPY (.*) \S+$", dockerfile, re.M) for name in line.split()}
    packages = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"].values()
    assert set(packages) <= copied
    assert all((ROOT / name).exists() for name in copied)
    settings = re.findall(r"\b(?:RAY_\w+|\w+_NUM_THREADS)=\w+", (DEPLOY / "ray-node.sh").read_text())
    assert len(settings) > 3
    assert all(setting in dockerfile for setting in [*settings, "ray_bootstrap_config.yaml"])
