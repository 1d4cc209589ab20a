"""papermill, made to execute one notebook after another in the same kernel."""

import re
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync
from nbclient.exceptions import CellTimeoutError, DeadKernelError
from nbformat import NotebookNode
from papermill.clientwrap import PapermillNotebookClient
from papermill.engines import Engine, NotebookExecutionManager, papermill_engines

from semma.errors import InputError, RunError, mask_passwords
from semma.runs.notebooks import clear_scratch_cells

_START_SECONDS = 120
_COLOURS = re.compile(r"\x1b\[[\d;]*m")


class Session:
    """A connection to a kernel that outlasts each notebook."""

    def __init__(self, kernel: AsyncKernelManager, deadline: float | None, on_cell: Callable[[], None]):
        self.kernel, self.deadline, self.on_cell = kernel, deadline, on_cell
        self.notebook: NotebookNode | None = None
        self.client = kernel.client()
        self.client.allow_stdin = False
        self.client.start_channels(hb=False, stdin=False)

    def wait_until_ready(self) -> None:
        try:
            run_sync(self.client.wait_for_ready)(timeout=_START_SECONDS)
        except RuntimeError as error:
            raise RunError(f"The Jupyter kernel did not start: {error}.") from None

    def execute(self, source: Path, target: Path, parameters: Mapping[str, Any]) -> None:
        """Execute `source`, and save it as `target` however far it got."""
        self.notebook = None
        try:
            papermill.execute_notebook(
                str(source).replace("{", "{{").replace("}", "}}"),  # papermill formats its paths
                None,
                dict(parameters),
                engine_name="semma",
                kernel_name="python3",
                language="python",
                progress_bar=False,
                session=self,
            )
        except papermill.PapermillExecutionError:
            pass  # reported below, along with the sys.exit(0) that papermill takes for success
        except CellTimeoutError:
            raise RunError("The time limit passed. Raise `time_limit`, or draw a `sample`.") from None
        except DeadKernelError:
            raise RunError("The kernel died. If memory ran out, draw a `sample`.") from None
        finally:
            if self.notebook is not None:
                _mask_errors(self.notebook)
                clear_scratch_cells(self.notebook)
                target.write_text(nbformat.writes(self.notebook), encoding="utf-8")
        _raise_cell_error(self.notebook)

    def seconds_left(self, _cell: object = None) -> float | None:
        return None if self.deadline is None else max(self.deadline - time.monotonic(), 0.001)

    def close(self) -> None:
        self.client.stop_channels()


class _SessionEngine(Engine):
    @classmethod
    def execute_managed_notebook(
        cls, nb_man: NotebookExecutionManager, kernel_name: str, session: Session, **_: Any
    ) -> None:
        session.notebook = nb_man.nb
        client = PapermillNotebookClient(
            nb_man,
            km=session.kernel,
            log=papermill.log.logger,
            timeout_func=session.seconds_left,
            iopub_timeout=_START_SECONDS,
            on_cell_executed=lambda **_: session.on_cell(),
        )
        client.kc = session.client
        # IPython's own exit() would let the notebook run on, and end the kernel a moment later.
        client.wait_for_reply(client.kc.execute("from sys import exit, exit as quit", silent=True))
        client.execute()
        # The next notebook must not depend on this one's names, nor pay for its memory. What survives the
        # reset is the libraries' objects, which later garbage collections need not traverse.
        reset = "get_ipython().reset(); __import__('gc').collect(); __import__('gc').freeze()"
        client.wait_for_reply(client.kc.execute(reset, silent=True))


papermill_engines.register("semma", _SessionEngine)


def _errors(cell: NotebookNode) -> list[NotebookNode]:
    return [output for output in cell.get("outputs", ()) if output.output_type == "error"]


def _mask_errors(notebook: NotebookNode) -> None:
    for cell in notebook.cells:
        for error in _errors(cell):
            error.evalue = mask_passwords(error.evalue)
            error.traceback = [mask_passwords(line) for line in error.traceback]


def _raise_cell_error(notebook: Any) -> None:
    for cell in notebook.cells:
        for error in _errors(cell):
            if error.ename == InputError.__name__:
                raise InputError(error.evalue)
            reason = ": ".join(filter(None, [error.ename, error.evalue.strip()[:400]]))
            failure = RunError(f"Cell [{cell.execution_count}] raised {reason}")
            failure.traceback = _COLOURS.sub("", "\n".join(error.traceback))
            raise failure
        if cell.metadata.get("papermill", {}).get("exception"):
            raise RunError(f"Cell [{cell.execution_count}] failed.")
