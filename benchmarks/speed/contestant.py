"""The process in which one contestant runs. Its last line of output is the result."""

import json
import logging
import os
import sys
from dataclasses import asdict, replace
from importlib import import_module

from benchmarks.speed.harness import Result, peak_mb
from benchmarks.speed.streams import Stream

logging.basicConfig(filename=os.devnull)  # rejects are still logged, but not amid the table
name, stream, arguments = json.loads(sys.argv[1])
module, function = name.split(".")
run = getattr(import_module(f"benchmarks.speed.{module}"), function)
result = run(Stream(**stream), **arguments)
if isinstance(result, Result):
    result = asdict(replace(result, peak_mb=result.peak_mb or peak_mb()))
print(json.dumps(result))
