"""Runs a command as a user would, and measures it together with its child processes."""

import subprocess
import sys
import time
from contextlib import suppress
from typing import NamedTuple

import psutil


class Measured(NamedTuple):
    seconds: float
    peak_gb: float
    last_line: str


def run_module(*arguments, status=0, watch_memory=False):
    """`python -m` with these arguments. Memory is the sum over the processes, sampled ten times a second."""
    started, peak = time.perf_counter(), 0
    command = [sys.executable, "-m", *map(str, arguments)]
    process = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    while True:
        try:
            stdout, stderr = process.communicate(timeout=0.1 if watch_memory else None)
            break
        except subprocess.TimeoutExpired:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
    if process.returncode != status:
        sys.exit(stderr)
    return Measured(time.perf_counter() - started, peak / 1e9, stdout.strip().rpartition("\n")[2])
