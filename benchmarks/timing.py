"""Wall time and peak memory of workloads and commands, each in its own process.

A workload is defined by a factory function that does the setup and returns the callable to time.
This file is also the worker program that runs one. It imports only the standard library, because
peers run in other environments.
"""

import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

WARMUP_ROUNDS = 2
COOLDOWN_SECONDS = 0.25  # The threads of some runtimes spin after a call returns.
BYTES_PER_RSS_UNIT = 1 if sys.platform == "darwin" else 1024

TimedCall = Callable[[], object]


class Workload(NamedTuple):
    factory: str  # "module.function", in this directory
    arguments: Sequence[object]
    python: str = sys.executable
    calls_per_round: int = 1


class Measurement(NamedTuple):
    seconds: float
    peak_gigabytes: float


def time_workloads(workloads: dict[str, Workload], round_count: int) -> dict[str, Measurement]:
    """Return the median time of each workload whose dependencies are installed.

    The workloads are interleaved, so that varying machine load affects them equally.
    """
    workers = {}
    for name, workload in workloads.items():
        worker = _start_worker(workload)
        if _read_reply(worker) == "ready":
            workers[name] = worker
        else:
            print(f"Skipping {name}: not installed for {workload.python}", file=sys.stderr)
            _wait_for_peak_memory(worker)

    durations: dict[str, list[float]] = {name: [] for name in workers}
    for _ in range(WARMUP_ROUNDS + round_count):
        for name, worker in workers.items():
            time.sleep(COOLDOWN_SECONDS)
            print(file=worker.stdin, flush=True)
            durations[name].append(float(_read_reply(worker)))

    measurements = {}
    for name, worker in workers.items():
        median_seconds = statistics.median(durations[name][WARMUP_ROUNDS:])
        measurements[name] = Measurement(median_seconds, _wait_for_peak_memory(worker))
    return measurements


def time_command(*arguments: object, directory: Path, run_count: int = 1) -> Measurement:
    """Run Python with `arguments` in `directory`, and return the run with the median time."""
    command = [sys.executable, *map(str, arguments)]
    measurements = []
    for _ in range(run_count):
        with tempfile.TemporaryFile("w+") as log:
            start_time = time.perf_counter()
            process = subprocess.Popen(command, cwd=directory, stdout=log, stderr=log, text=True)
            peak_gigabytes = _wait_for_peak_memory(process)
            measurements.append(Measurement(time.perf_counter() - start_time, peak_gigabytes))
            if process.returncode:
                log.seek(0)
                sys.exit(f"{command} exited with code {process.returncode}:\n{log.read()}")
    return sorted(measurements)[run_count // 2]


def print_comparison(title: str, measurements: dict[str, Measurement]) -> None:
    """Print a Markdown table of speedups over the first measurement."""
    baseline = next(iter(measurements.values()))
    print(f"\n| {title} | ms | Speedup | Peak GB |")
    print("|---|---|---|---|")
    for name, (seconds, peak_gigabytes) in measurements.items():
        speedup = baseline.seconds / seconds
        print(f"| {name} | {1000 * seconds:,.1f} | {speedup:.2f}x | {peak_gigabytes:.2f} |")
    sys.stdout.flush()


def _start_worker(workload: Workload) -> subprocess.Popen[str]:
    job = [workload.factory, workload.arguments, workload.calls_per_round]
    command = [workload.python, __file__, json.dumps(job, default=str)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def _read_reply(worker: subprocess.Popen[str]) -> str:
    assert worker.stdout
    reply = worker.stdout.readline().strip()
    if not reply:
        sys.exit(f"Worker {worker.args!r} exited without a reply")
    return reply


def _wait_for_peak_memory(process: subprocess.Popen[str]) -> float:
    """Wait until `process` exits, and return its peak resident set size in gigabytes."""
    if process.stdin:
        process.stdin.close()
    _, wait_status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(wait_status)
    return usage.ru_maxrss * BYTES_PER_RSS_UNIT / 1e9


def _run_worker(factory: str, arguments: list[object], calls_per_round: int) -> None:
    """For each line on standard input, time one round and print its median in seconds."""
    reply_stream = sys.stdout
    sys.stdout = sys.stderr  # Output from libraries must not be read as a reply.
    module_name, function_name = factory.split(".")
    try:
        module = importlib.import_module(module_name)
        timed_call = getattr(module, function_name)(*arguments)
    except ModuleNotFoundError:
        print("unavailable", file=reply_stream, flush=True)
        return
    print("ready", file=reply_stream, flush=True)
    for _ in sys.stdin:
        durations = []
        for _ in range(calls_per_round):
            start_time = time.perf_counter()
            timed_call()
            durations.append(time.perf_counter() - start_time)
        print(statistics.median(durations), file=reply_stream, flush=True)


if __name__ == "__main__":
    _run_worker(*json.loads(sys.argv[1]))
