"""Executes notebooks in order, in one kernel of the running interpreter, whatever kernels the user has."""

import logging
import os
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from jupyter_client.kernelspec import KernelSpec, KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync
from tqdm import tqdm

from semma.durations import parse_fixed_duration
from semma.errors import InputError, RunError
from semma.runs.notebooks import get_stage_name, list_code_cells, read_notebook

# ipykernel's own launcher, less the debugger and the completer, which nobody is there to use.
# Importing the libraries creates about a million objects, so garbage is collected less often.
_LAUNCH = (
    "import sys; sys.path[:] = filter(None, sys.path); sys.modules.update(debugpy=None, jedi=None); "
    "import gc; gc.set_threshold(100_000); "
    "from ipykernel.kernelapp import launch_new_instance; launch_new_instance()"
)
# A socket's whole path may have about 100 bytes.
_MAX_SOCKET_DIRECTORY_LENGTH = 80


def execute_notebooks(
    notebooks: Sequence[Path],
    output_directory: Path,
    parameters: Mapping[str, Any],
    *,
    time_limit: str | None = None,
    log: Path | None = None,
    working_directory: Path | None = None,
    after_each: Callable[[Path], None] = lambda notebook: None,
) -> dict[str, float]:
    """Save each executed notebook in `output_directory` under its own name. Returns each one's seconds.

    `log` defaults to run.log in `output_directory`.
    The kernel works in `working_directory`, by default that of the first notebook, as it would in JupyterLab.
    A notebook's InputError is raised as such, and any other failure as a RunError.
    """
    deadline = None
    if time_limit is not None:
        deadline = time.monotonic() + parse_fixed_duration(time_limit, "`time_limit`").total_seconds()
    cells = sum(len(list_code_cells(read_notebook(path))) for path in notebooks)
    log = log or output_directory / "run.log"
    output_directory.mkdir(parents=True, exist_ok=True)

    progress = Progress(log, cells + len(notebooks) * bool(parameters))
    seconds = {}
    with progress.bar, start_kernel(working_directory or notebooks[0].parent, log) as kernel:
        from semma.runs.session import Session  # papermill loads here while the kernel starts

        with closing(Session(kernel, deadline, progress.bar.update)) as session:
            session.wait_until_ready()
            for notebook in notebooks:
                name, target, started = (
                    get_stage_name(notebook),
                    output_directory / notebook.name,
                    time.monotonic(),
                )
                title = name.replace("_", " ").capitalize()
                progress.bar.set_description_str(title)
                progress.say(f"{title} started")
                try:
                    session.execute(notebook, target, parameters)
                    after_each(notebook)
                except (InputError, RunError, OSError, KeyboardInterrupt) as error:
                    progress.note(f"{title} failed: {error!r}\n{getattr(error, 'traceback', '')}")
                    error.add_note(f"The {title} stage stopped. Its notebook: {target}")
                    if target.exists():
                        os.chmod(target, 0o600)  # an error message may quote a customer's data
                    raise
                seconds[name] = round(time.monotonic() - started, 2)
                progress.say(f"{title} finished in {seconds[name]:.1f} s")
    return seconds


class _ThisInterpreter(KernelSpecManager):
    def get_kernel_spec(self, kernel_name: str) -> KernelSpec:
        options = ["-f", "{connection_file}", "--HistoryManager.enabled=False"]
        return KernelSpec(
            argv=[sys.executable, "-c", _LAUNCH, *options],
            language="python",
            metadata={"supported_encryption": "curve"},
        )


@contextmanager
def start_kernel(working_directory: Path, log: Path) -> Iterator[AsyncKernelManager]:
    """Launch a kernel in `working_directory` without waiting for it, and kill it and its children afterwards.

    If this process is killed, the kernel notices within a second and ends by itself.
    """
    with TemporaryDirectory(prefix="semma-", ignore_cleanup_errors=True) as scratch, log.open("ab") as output:
        manager = AsyncKernelManager(
            kernel_spec_manager=_ThisInterpreter(), connection_file=os.path.join(scratch, "kernel.json")
        )
        # Unlike ports, sockets in a folder of our own cannot collide with those of another run.
        if os.name == "posix" and len(os.fsencode(scratch)) < _MAX_SOCKET_DIRECTORY_LENGTH:
            manager.transport, manager.ip = "ipc", os.path.join(scratch, "socket")
        else:  # Any user of the machine can connect to a port.
            manager.transport_encryption = "required"
        # On Windows, zmq says that it helps asyncio's default event loop out with a thread. That works.
        warnings.filterwarnings("ignore", "Proactor event loop does not implement", RuntimeWarning)
        variables = {
            **os.environ,
            "IPYTHONDIR": scratch,
            "MPLBACKEND": "module://matplotlib_inline.backend_inline",
        }
        if paths := os.environ.get("PYTHONPATH"):
            variables["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, paths.split(os.pathsep)))
        try:
            run_sync(manager.start_kernel)(
                cwd=str(working_directory), env=variables, stdout=output, stderr=output
            )
            yield manager
        finally:
            if manager.has_kernel:
                run_sync(manager.shutdown_kernel)(now=True)


class Progress:
    """A progress bar for a person, or plain log lines for a scheduler, and the same lines in the log."""

    def __init__(self, log_path: Path, cells: int) -> None:
        self.log_path = log_path
        is_watched = sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        layout = "{desc:<15} {percentage:3.0f}%|{bar}| {n}/{total} cells, {elapsed}"
        self.bar = tqdm(total=cells, desc="Starting", bar_format=layout, disable=not is_watched)

    def say(self, line: str) -> None:
        self.note(line)
        if self.bar.disable:
            logging.getLogger("semma.runs").info(line)

    def note(self, text: str) -> None:
        """Add to the log file alone. If that fails, the run's own writes will say why."""
        with suppress(OSError), self.log_path.open("a", encoding="utf-8") as file:
            file.write(f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ} {text}\n")
