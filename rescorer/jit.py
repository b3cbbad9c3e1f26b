"""How the inner loops are compiled."""

import logging
from collections.abc import Callable
from typing import Any

import numba
from numba.core import event

log = logging.getLogger(__name__)


class _Notice(event.Listener):
    """Says once why the first run is slow. Loading from the disk cache raises no such event."""

    given = False

    def on_start(self, compilation: event.Event) -> None:
        if not self.given and compilation.data["dispatcher"].py_func.__module__.startswith("rescorer."):
            self.given = True
            log.info("compiling the inner loops; later runs load them from the disk")

    def on_end(self, compilation: event.Event) -> None:
        pass


event.register("numba:compile", _Notice())


def kernel(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile on first use, and keep the machine code on disk. Kernels do not check array bounds."""
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # neither the install nor the home directory can be written
        return numba.njit(**options)(function)


def summing_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel whose sums may be reordered, so that they use vector instructions."""
    return kernel(function, fastmath={"reassoc", "contract"})


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """A step of a kernel's inner loop. It is compiled into its caller, so that passing it arrays costs nothing."""
    return kernel(function, forceinline=True)
