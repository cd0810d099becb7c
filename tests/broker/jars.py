"""Fetches Apache Kafka with Maven, once for each version of pom.xml."""

import fcntl
import hashlib
import shutil
import subprocess
from pathlib import Path

POM = Path(__file__).with_name("pom.xml")
CACHE = Path(__file__).parents[2] / ".cache"
COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"


def classpath():
    libs = CACHE / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}"
    CACHE.mkdir(exist_ok=True)
    with (CACHE / "kafka.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not libs.exists():
            partial = libs.with_suffix(".partial")
            run_tool("mvn", "-B", "-q", "-f", POM, COPY_JARS, f"-DoutputDirectory={partial}")
            partial.rename(libs)
    return f"{libs}/*"


def run_tool(program, *arguments):
    if shutil.which(program) is None:
        raise RuntimeError(f"The test broker needs Java 17+ and Maven: {program} was not found")
    result = subprocess.run([program, *arguments], capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"{program} failed:\n{result.stdout}{result.stderr}")
