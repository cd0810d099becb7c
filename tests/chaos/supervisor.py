"""Restarts a command as a service manager would, and keeps what it said when it stopped."""

import os
import resource
import signal
import subprocess
import threading
from pathlib import Path

from tests.process import COMMAND

RESTART_SECONDS = 0.3


class Supervised:
    def __init__(self, log, arguments, env):
        self.stops = []  # the exit code and last line, each time it stopped of its own accord
        self.process = None
        self.log = Path(log)
        self.file_size_limit = resource.RLIM_INFINITY
        self._command = [*COMMAND, *map(str, arguments)]
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("STREAMLR_", "AWS_"))}
        self._env = inherited | env | {"PYTHONFAULTHANDLER": "1"}
        self.restart = True
        self._ended = threading.Event()
        self._signalled = set()
        self._lock = threading.Lock()
        self._spawn()
        self._thread = threading.Thread(target=self._supervise, daemon=True)
        self._thread.start()

    def send(self, number):
        with self._lock:
            self._signalled.add((self.process, number))
            self.process.send_signal(number)

    def limit_file_size(self, size):
        with self._lock:
            self.file_size_limit = size
            self._apply_limit()

    def end(self, number=signal.SIGKILL):
        self._ended.set()
        self.send(number)
        self.send(signal.SIGCONT)
        if not self.wait(60):
            self.send(signal.SIGKILL)
            raise AssertionError(f"{self.log.name} did not stop when asked")

    def wait(self, seconds):
        """Whether it has stopped for good."""
        self._thread.join(seconds)
        return not self._thread.is_alive()

    def _spawn(self):
        # The log goes through a pipe, which a limit on file sizes does not touch.
        self.process = subprocess.Popen(
            self._command, env=self._env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        self._apply_limit()

    def _apply_limit(self):
        if self.process.poll() is None:
            limits = self.file_size_limit, resource.RLIM_INFINITY
            resource.prlimit(self.process.pid, resource.RLIMIT_FSIZE, limits)

    def _supervise(self):
        while True:
            line = b""
            with self.log.open("ab", buffering=0) as log, self.process.stdout as lines:
                for line in lines:
                    log.write(line)
                code = self.process.wait()
                log.write(f"--- exit code {code}\n".encode())
            was_asked = (self.process, -code or signal.SIGTERM) in self._signalled
            if not was_asked:
                self.stops.append((code, line.decode(errors="replace").strip()))
            if not self.restart or self._ended.wait(RESTART_SECONDS):
                return
            with self._lock:
                if self._ended.is_set():
                    return
                self._spawn()
