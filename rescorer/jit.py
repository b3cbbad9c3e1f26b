"""How the inner loops are compiled.

The subclasses spare numba work that our kernels do not need. They change the time to start, and no result.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys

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


_ALLOCATORS = {"empty", "zeros", "ones", "full", "arange", "empty_like", "zeros_like", "argsort", "sort"}


class _Cache(FunctionCache):
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """numba would first import all that it can compile, and scipy. Machine code needs only its runtime."""
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)


class _Step(CPUDispatcher):
    """A kernel as other kernels call it."""

    def compile(self, sig: Any) -> Any:
        self.targetoptions["_nrt"] = self._makes_arrays()  # counting references slows both compiling and calls
        return super().compile(sig)

    def _makes_arrays(self) -> bool:
        names = self.py_func.__code__.co_names
        kernels = [each for each in (self, *map(self.py_func.__globals__.get, names)) if isinstance(each, _Step)]
        results = [each.py_func.__annotations__.get("return") for each in kernels]
        return "ndarray" in str(results) or not _ALLOCATORS.isdisjoint(names)

    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Otherwise each constant that another kernel passes would have this one compiled again."""
        return super().get_call_template(tuple(map(numba.types.unliteral, args)), kws)


class _Kernel(_Step):
    """A kernel as Python calls it."""

    @cached_property
    def _step(self) -> Any:
        """It has no entry from Python, which for a small function takes longer to compile than the body."""
        return _Step(self.py_func, targetoptions=self.targetoptions | {"no_cpython_wrapper": True})

    @property
    def _numba_type_(self) -> Any:
        return numba.typeof(self._step)


def kernel(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile on first use, and keep the machine code on disk. Kernels do not check array bounds.

    Only one that returns an array, gets one back or makes one by name, as with `np.empty`, may allocate. In any other,
    an array expression is refused with "NRT required but not enabled": write the loop, which also compiles sooner.
    """
    options |= {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled = _Kernel(function, targetoptions=options)
    with suppress(RuntimeError):  # neither the install nor the home directory can be written
        compiled._cache = _Cache(function)  # type: ignore[attr-defined]
    return compiled


def summing_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel whose sums may be reordered, so that they use vector instructions."""
    return kernel(function, fastmath={"reassoc", "contract"})


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """A step of a kernel's inner loop. It is compiled into its caller, so that passing it arrays costs nothing."""
    return kernel(function, forceinline=True)
