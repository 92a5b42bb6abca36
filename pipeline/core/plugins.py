"""A user's observable, model, sampler or stage, as a study holds it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Observable = Callable[[NDArray[np.int8]], ArrayLike]


@dataclass(frozen=True)
class Plugin:
    group: str  #: observable, model, sampler or stage
    name: str
    source: str  #: the name of the file or module that defines it
    digest: str  #: of its code
    #: The function or class. If the code is not loaded: None, or a class with its settings only.
    target: Any = None
    is_loaded: bool = True

    @property
    def key(self) -> str:
        return f"{self.group}.{self.name}"
