"""Contestants that are whole programs: trainers on a file, and servers under wrk."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager, suppress

from benchmarks.speed.harness import Result, cpu_seconds, peak_mb
from streamlr import Predictor
from tests.process import COMMAND, wait_for


def whole_process(command):
    """Wall seconds, CPU seconds and peak memory, from start to exit."""
    with tempfile.TemporaryFile() as log:
        start, peak = time.perf_counter(), 0.0
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log)
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            with suppress(IndexError):  # it has just ended
                peak = peak_mb(process.pid)
            time.sleep(0.002)
        seconds, process.returncode = time.perf_counter() - start, ended[1]
        log.seek(0)
        assert process.returncode == 0, log.read()
    return seconds, ended[2].ru_utime + ended[2].ru_stime, peak


def write_files(stream, directory, rows):
    """The same rows as CSV and in Vowpal Wabbit's format, where short names spare it work."""
    pool, y = stream.rows(min(rows, 250_000))
    csv = "".join(",".join(map(str, [*r.values(), t])) + "\n" for r, t in zip(pool, y, strict=True))
    text = "".join(f"{t} {vw_line(row)}\n" for row, t in zip(pool, y, strict=True))
    repeats = rows // len(pool)
    (directory / "rows.csv").write_text(",".join([*stream.names, "target"]) + "\n" + csv * repeats)
    (directory / "rows.vw").write_text(text * repeats)
    os.sync()
    return len(pool) * repeats


def vw_line(row):
    return "| " + " ".join(f"{place}:{value}" for place, value in enumerate(row.values()))


def train_on_file(stream, directory, rows):
    with tempfile.TemporaryDirectory() as store:
        flags = "--input", directory / "rows.csv", "--checkpoints", store
        seconds, cpu, peak = whole_process([*COMMAND, "train", *flags])
        predictor = Predictor.load(store)
    assert predictor.current.checkpoint.records_learned == rows
    return Result(rows, seconds, cpu, stream.r_squared(lambda r, _: predictor.predict(r)), peak)


def vw_on_file(stream, directory, rows):
    import vowpalwabbit

    # The package's entry point runs the same C++ driver, with its parser on a second thread.
    program = ["vw"] if shutil.which("vw") else [sys.executable, "-m", "vowpalwabbit"]
    flags = "--quiet", "-d", directory / "rows.vw", "-f", directory / "vw.model"
    seconds, cpu, peak = whole_process([*program, *flags])
    model = vowpalwabbit.Workspace(arg_list=["--quiet", "-t", "-i", str(directory / "vw.model")])
    fit = stream.r_squared(lambda rows, _: [model.predict(vw_line(row)) for row in rows])
    return Result(rows, seconds, cpu, fit, peak)


@contextmanager
def server(command, port, stream, directory, seconds):
    """Yields a contestant that loads this server."""
    url = f"http://127.0.0.1:{port}/predict"

    def ask(row):
        body = json.dumps({"features": row}).encode()
        with suppress(OSError):
            request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
            return json.load(urllib.request.urlopen(request))

    def load():
        before = cpu_seconds(process.pid)
        wrk = [
            "wrk",
            "-t1",
            "-c32",
            f"-d{seconds}s",
            "--latency",
            "-s",
            directory / "post.lua",
            url,
        ]
        report = subprocess.check_output(wrk, text=True)
        assert "Non-2xx" not in report and "errors" not in report, report
        requests, elapsed = re.search(r"(\d+) requests in ([\d.]+)s", report).groups()
        p99, unit = re.search(r"99%\s+([\d.]+)(\w+)", report).groups()
        cpu = cpu_seconds(process.pid) - before
        milliseconds = float(p99) * {"us": 1e-3, "ms": 1, "s": 1e3}[unit]
        return Result(int(requests), float(elapsed), cpu, fit, peak_mb(process.pid), milliseconds)

    (row,), _ = stream.rows(1)
    (directory / "post.lua").write_text(
        f"wrk.method = 'POST'\nwrk.body = '{json.dumps({'features': row})}'\n"
        "wrk.headers['Content-Type'] = 'application/json'\n"
    )
    environment = os.environ | {"STREAM_SEED": str(stream.seed)}
    with subprocess.Popen(list(map(str, command)), env=environment) as process:
        try:
            wait_for(lambda: ask(row))
            fit = stream.r_squared(lambda rows, _: [ask(row)["prediction"] for row in rows])
            yield load
        finally:
            process.terminate()
