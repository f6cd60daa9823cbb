"""Running the kernels as plain Python while that is quicker than loading or compiling them.

Both ways give the same numbers, since no operation is fused or reordered.
"""

import time
from collections.abc import Callable
from typing import Any, TypeVar, cast

from mdpkit.base.jit import allocation_free_kernel, has_numba, is_cached

T = TypeVar("T")

_N_KERNELS = 8
_compiled: dict[Callable[..., Any], Callable[..., Any]] = {}


class Runner:
    """Calls kernels. They are compiled once `compile` has been called, here or in another solve.

    Attributes:
        seconds_compiling: The time that has gone into the first call of each compiled kernel.
    """

    def __init__(self, announce: Callable[[str], None] | None) -> None:
        self._announce = announce or (lambda text: None)
        self.is_compiled = bool(_compiled)
        self.seconds_compiling = 0.0

    def compile(self) -> None:
        """From now on, use compiled kernels if there is numba."""
        self.is_compiled = has_numba()

    def __call__(self, kernel: Callable[..., T], *arguments: Any) -> T:
        if not self.is_compiled:
            return kernel(*arguments)
        if kernel in _compiled:
            return cast(T, _compiled[kernel](*arguments))
        is_new, started = not is_cached(kernel), time.monotonic()
        if is_new:
            self._announce(f"compiling the search, once: part {len(_compiled) + 1} of {_N_KERNELS}")
        _compiled[kernel] = allocation_free_kernel(kernel)
        result: T = _compiled[kernel](*arguments)
        if is_new:
            self.seconds_compiling += time.monotonic() - started
            self._announce("searching")
        return result
