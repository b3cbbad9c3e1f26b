import os
import subprocess
import sys

KERNELS = """
import sys
import numpy as np
from numba.core.runtime import rtsys
from rescorer.jit import kernel

@kernel
def _total(count: int) -> float:
    return _filled(count, 2)[-1] + _filled(count, 3)[-1]

@kernel
def _filled(count: int, times: int) -> np.ndarray:
    return np.ones(count) * times

total, stats = _total(4) + _filled(1, 1).item(), rtsys.get_allocation_stats()
print(total, len(_filled._step.signatures), stats.alloc > 0, stats.alloc - stats.free)
print("numba.np.arraymath" in sys.modules)
"""


def test_a_kernel_is_compiled_once_frees_its_arrays_and_later_loads_without_the_compiler(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_NRT_STATS": "1"}
    command = [sys.executable, tmp_path / "kernels.py"]
    first, later = (subprocess.check_output(command, env=environment, text=True).split() for _ in range(2))
    assert first == ["6.0", "1", "True", "0", "True"]
    assert later == ["6.0", "0", "True", "0", "False"]
