"""Linear algebra whose bits do not depend on the number of cores."""

from collections.abc import Callable
from functools import wraps

from threadpoolctl import threadpool_limits


def limit_blas_threads[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Run `function` with one BLAS thread: the order of a threaded sum depends on their count."""

    @wraps(function)
    def run_limited(*arguments: P.args, **keywords: P.kwargs) -> R:
        with threadpool_limits(1, "blas"):
            return function(*arguments, **keywords)

    return run_limited
