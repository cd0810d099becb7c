"""The compose file's streamlr services and Prometheus, as processes on loopback."""

import json
import os
import re
import signal
import subprocess
import sys
import urllib.parse
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import yaml

from tests.broker.cluster import free_ports
from tests.deploy.files import DEPLOY, compose_services
from tests.process import Service, environment, wait_for

LISTENERS = ("trainer", "server", "fleet-trainer", "worker")
PATH = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def fetch(url, body=None):
    with suppress(OSError), urllib.request.urlopen(url, body, timeout=10) as reply:
        return json.load(reply)


@contextmanager
def running(command, env=None):
    with subprocess.Popen(command, env=environment(env), start_new_session=True) as process:
        try:
            yield
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def local_services(kafka, directory, ports):
    """Only addresses, topic names and paths are changed."""
    script = compose_services()["topics"]["command"][-1]
    topics = {
        name: kafka.create_topic(int(partitions))
        for name, partitions in re.findall(r"--topic (\S+) --partitions (\d+)", script)
    }
    services = {}
    for name, service in compose_services().items():
        if "build" in service:
            port = str(ports.get(name, 0))
            swaps = topics | {"kafka:9092": kafka.address, "0.0.0.0": "127.0.0.1", "8000": port}
            env = {key: swaps.get(value, value) for key, value in service["environment"].items()}
            env["STREAMLR_CHECKPOINTS"] = f"{directory}{env['STREAMLR_CHECKPOINTS']}"
            _, *check = service.get("healthcheck", {}).get("test", ["NONE"])
            check = [word.replace(":8000", f":{port}") for word in check]
            services[name] = service | {"environment": env | PATH, "check": check}
    return services


def local_prometheus(directory, ports):
    config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
    local = {f"{name}:8000": f"127.0.0.1:{ports[name]}" for name in LISTENERS}
    for job in config["scrape_configs"]:
        groups = job.setdefault("static_configs", [])
        for lookup in job.pop("dns_sd_configs", []):
            for name in lookup["names"]:
                target = f"{name}:{lookup['port']}"
                groups.append({"targets": [target], "labels": {"__meta_dns_name": name}})
        for group in groups:
            group["targets"] = [local[target] for target in group["targets"]]
    (directory / "prometheus.yml").write_text(json.dumps(config))
    return [
        "prometheus",
        f"--config.file={directory / 'prometheus.yml'}",
        f"--storage.tsdb.path={directory / 'series'}",
        f"--web.listen-address=127.0.0.1:{ports['prometheus']}",
        "--log.level=error",
    ]


def panel_queries():
    """Servers belong to the single trainer's model, and workers to the fleet's."""
    dashboard = json.loads((DEPLOY / "grafana/dashboards/streamlr.json").read_text())
    for panel in dashboard["panels"]:
        for target in panel.get("targets", []):
            query = target["expr"].replace("$__rate_interval", "1m")
            if "streamlr-worker" not in query:
                yield query.replace("$model", "single")
            if "streamlr_serve_" not in query:
                yield query.replace("$model", "fleet")


def test_the_stack_learns_serves_and_fills_every_panel(kafka, tmp_path):
    names = [*LISTENERS, "prometheus"]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    services = local_services(kafka, tmp_path, ports)
    producer = services.pop("producer")

    def values(query):
        url = f"http://127.0.0.1:{ports['prometheus']}/api/v1/query?query="
        reply = fetch(url + urllib.parse.quote(query))
        found = [series["value"][1] for series in reply["data"]["result"]] if reply else []
        return [float(value) for value in found if value != "NaN"]

    def predict():
        body = b'{"features": {"km": 5, "stops": 2, "rain_mm": 1, "load_kg": 10}}'
        return fetch(f"http://127.0.0.1:{ports['server']}/predict", body)

    with ExitStack() as stack:
        stack.enter_context(running(local_prometheus(tmp_path, ports)))
        command = producer["entrypoint"] + producer["command"]
        stack.enter_context(running(command, producer["environment"]))
        processes = [
            stack.enter_context(Service(*service["command"], env=service["environment"]))
            for service in services.values()
        ]
        wait_for(lambda: abs((predict() or {}).get("prediction", 0) - 18.3) < 1)
        kafka.produce(producer["environment"]["STREAMLR_TOPIC"], ["not JSON"])
        unanswered = set(panel_queries())

        def all_answered():
            predict()
            unanswered.difference_update(list(filter(values, unanswered)))
            return not unanswered

        try:
            wait_for(all_answered)
        except AssertionError:
            raise AssertionError(f"no data for {unanswered}") from None
        assert values("count(up == 1)") == [len(LISTENERS)]
        assert values('ALERTS{alertstate="firing"}') == []
        for service in services.values():
            subprocess.run(service["check"], env=environment(PATH), check=True)
        assert [process.stop() for process in reversed(processes)] == [0] * len(processes)
