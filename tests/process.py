"""Runs the `streamlr` command as users do, in a process of its own."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from pathlib import Path

COMMAND = [sys.executable, "-m", "streamlr"]


def environment(extra=None):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("STREAMLR_")}
    return inherited | (extra or {})


def streamlr(*arguments, stdin="", env=None, cwd=None, code=0):
    """Run to the end, and require this exit code."""
    result = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        input=stdin,
        capture_output=True,
        text=True,
        env=environment(env),
        cwd=cwd or tempfile.gettempdir(),
        timeout=120,
    )
    assert result.returncode == code, result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    return result


def inspect(store):
    return json.loads(streamlr("inspect", store, "--json").stdout)


def children(pid=None):
    """The ids of the processes that one has started, by default this one. It needs Linux."""
    pid = pid or os.getpid()
    return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))


def wait_for(condition, seconds=60):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return value


class Service:
    """A command that keeps running. It is killed on leaving the `with` block."""

    def __init__(self, *arguments, env=None):
        descriptor, name = tempfile.mkstemp(suffix=".log")
        self._log = Path(name)
        self.process = subprocess.Popen(
            [*COMMAND, *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=descriptor,
            stderr=descriptor,
            env=environment(env),
            cwd=tempfile.gettempdir(),
        )
        os.close(descriptor)

    def __enter__(self):
        return self

    def __exit__(self, error_type, *_):
        self.stop(signal.SIGKILL)
        self.process.stdin.close()
        if error_type:
            print(self.log)
        self._log.unlink()

    @property
    def log(self):
        return self._log.read_text()

    @property
    def address(self):
        return self.wait_for_log(r"http://127\.0\.0\.1:\d+")[0]

    def wait_for_log(self, pattern):
        wait_for(lambda: re.search(pattern, self.log) or self.process.poll() is not None)
        match = re.search(pattern, self.log)
        assert match, self.log
        return match

    def get(self, path):
        """The status and the body."""
        try:
            with urllib.request.urlopen(self.address + path, timeout=10) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def metrics(self):
        """Each series as it is written, such as `streamlr_lag_messages{partition="0"}`."""
        lines = [line for line in self.get("/metrics")[1].splitlines() if not line.startswith("#")]
        return {name: float(value) for name, value in (line.rsplit(" ", 1) for line in lines)}

    def stop(self, number=signal.SIGTERM):
        """The exit code."""
        self.process.send_signal(number)
        return self.process.wait(60)
