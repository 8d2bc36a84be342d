"""Where rollouts run: in this process, on a local pool, or on a Dask cluster. Results are the same."""

import contextlib
import multiprocessing
import os
import pickle
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from typing import Annotated, Any, TypeVar

from typer import Option

from podberth_model.errors import InputError
from podberth_sim.progress import show_compiling

_Result = TypeVar("_Result")
Workers = Annotated[int | None, Option(min=1, max=512, help="Local processes. The default is one a core.")]
Dask = Annotated[str | None, Option(metavar="ADDRESS", help="Run rollouts on this Dask scheduler instead.")]


class InProcess(Executor):
    def submit(self, function: Callable[..., _Result], /, *args: Any, **kwargs: Any) -> Future[_Result]:
        future: Future[_Result] = Future()
        future.set_result(function(*args, **kwargs))
        return future

    def map(
        self, fn: Callable[..., _Result], *iterables: Any, timeout: float | None = None, chunksize: int = 1
    ) -> Iterator[_Result]:
        return map(fn, *iterables)


def _call_pickled(function: bytes, arguments: bytes) -> bytes:
    return pickle.dumps(pickle.loads(function)(*pickle.loads(arguments)))


class _ByPickle(Executor):
    """Dask's own transport leaves arrays unaligned in its buffers, and NumPy rounds their sums otherwise."""

    def __init__(self, inner: Executor) -> None:
        self._inner = inner

    def map(
        self, fn: Callable[..., _Result], *iterables: Any, timeout: float | None = None, chunksize: int = 1
    ) -> Iterator[_Result]:
        calls = [pickle.dumps(arguments) for arguments in zip(*iterables, strict=False)]
        return map(pickle.loads, self._inner.map(_call_pickled, [pickle.dumps(fn)] * len(calls), calls))


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and exit when it does, even if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


def _start_worker() -> None:
    _follow_parent()
    show_compiling()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextlib.contextmanager
def open_executor(*, workers: int | None = None, dask: str | None = None) -> Iterator[Executor]:
    if dask:
        with _dask_client(dask) as client:
            yield _ByPickle(client.get_executor(pure=False))
    elif (workers or _cores()) == 1:
        yield InProcess()
    else:
        context = multiprocessing.get_context("spawn")
        pool = ProcessPoolExecutor(workers or _cores(), mp_context=context, initializer=_start_worker)
        try:
            yield pool
        except BaseException:
            for worker in multiprocessing.active_children():  # Their episodes may take minutes more.
                worker.kill()
            raise
        finally:
            pool.shutdown(cancel_futures=True)


def _dask_client(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("--dask needs the dask extra: pip install 'podberth[sim,dask]'") from error
    connect: Callable[..., Any] = Client
    try:
        client = connect(address, timeout=10, set_as_default=False)
        client.wait_for_workers(1, timeout=60)
    except (OSError, ValueError) as error:
        raise InputError(f"--dask {address}: no scheduler with a worker answers there ({error})") from error
    return client
