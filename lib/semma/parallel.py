"""How work is shared out: compiled kernels on threads, one BLAS thread for each, or a Dask cluster."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

from joblib import parallel_config
from threadpoolctl import ThreadpoolController

from semma.errors import InputError

_CONNECT_SECONDS = 4
_WORKER_SECONDS = 60


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile with numba on first call, cache on disk, and run without the interpreter's lock."""
    from numba import njit

    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:  # Neither the install nor the user's cache folder can be written.
        return njit(**options)(function)


def one_thread() -> AbstractContextManager:
    """Hold BLAS to one thread, since its sums round differently with each number of threads.

    The limit is the whole process's, so code that starts threads which use this must hold it around them too.
    """
    return _thread_pools().limit(limits=1, user_api="blas")


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    """Within the block, fits, mining and scoring run on the workers of the scheduler at `address`, if any."""
    if not address:
        yield
        return
    with _connect(address) as client:
        try:
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except TimeoutError:
            raise InputError(f"`dask`: the scheduler at {address} has no workers. Start one.") from None
        with parallel_config("dask", n_jobs=-1, client=client):
            yield


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError('`dask` needs the dask extra. In the checkout: pip install ".[dask]"') from None

    class RecoveringClient(Client):
        # joblib scatters large arguments, which then die with their worker. A task's result can be remade.
        async def scatter(self, data: Any, *_: Any, **__: Any) -> Any:
            return self.submit(_itself, data, pure=False)

    try:
        return RecoveringClient(address, timeout=_CONNECT_SECONDS)
    except OSError, ValueError:
        raise InputError(
            f"`dask`: no scheduler answers at {address}. Start it, correct the address, "
            "or use this machine alone with --set dask="
        ) from None


def _itself(data: Any) -> Any:
    return data
