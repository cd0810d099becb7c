"""The deployment's files, as their own tools read them."""

import json
import shutil
import subprocess
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
TOOLS = ROOT / ".cache" / "tools"


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@cache
def compose_services():
    compose = shutil.which("docker-compose") or shutil.which("docker-compose", path=TOOLS / "bin")
    if compose is None:
        raise RuntimeError("These tests need docker-compose on PATH: .ci/tools fetches it")
    return json.loads(run(compose, "--profile=fleet", "config", "--format=json"))["services"]
