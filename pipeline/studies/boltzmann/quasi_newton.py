"""L-BFGS minimisation whose whole state is a few arrays, so that it can be stored and resumed."""

from collections.abc import Callable

import numpy as np

from pipeline.core.arrays import Floats

#: From the parameters to the value and its gradient.
Objective = Callable[[Floats], tuple[float, Floats]]

_GRADIENT_TOLERANCE, _MIN_CHANGE = 1e-7, 1e-12
_SUFFICIENT_DECREASE = 1e-4


def _dot(first: Floats, second: Floats) -> float:
    return float(np.einsum("i,i", first, second))  # BLAS would depend on its thread count


class QuasiNewton:
    """A step evaluates the objective once. A trial that fails to lower it is halved in the next."""

    def __init__(self, objective: Objective, start: Floats, history_length: int) -> None:
        """With `history_length=0` the steps follow the gradient."""
        self._objective, (value, gradient) = objective, objective(start)
        self.parameters, self._gradient, self._value = start, gradient, np.array(value)
        #: [age, (change of the parameters, change of the gradient), parameter], newest first
        self._history = np.zeros((history_length, 2, len(start)))
        self._step_fraction = np.ones(())

    def get_state(self) -> dict[str, Floats]:
        """The arrays that change, in place."""
        return {
            "parameters": self.parameters,
            "gradient": self._gradient,
            "value": self._value,
            "history": self._history,
            "step_fraction": self._step_fraction,
        }

    @property
    def has_converged(self) -> bool:
        is_flat = abs(self._gradient).max() < _GRADIENT_TOLERANCE
        return bool(is_flat or not self._step_fraction)

    def take_step(self, rate: float) -> None:
        """`rate` bounds the change of every parameter, and scales a plain gradient step."""
        direction = self._compute_direction(rate)
        fraction = min(self._step_fraction.item(), rate / abs(direction).max())
        change = fraction * direction
        value, gradient = self._objective(self.parameters + change)
        if not value <= self._value + _SUFFICIENT_DECREASE * _dot(self._gradient, change):
            self._step_fraction[...] = fraction / 2 if abs(change).max() > _MIN_CHANGE else 0
            return
        gradient_change = gradient - self._gradient
        if not len(self._history):
            self._step_fraction[...] = min(1, 1.1 * fraction)
        elif _dot(change, gradient_change) > 1e-8 * _dot(gradient_change, gradient_change):
            self._history[1:] = self._history[:-1]
            self._history[0] = change, gradient_change
            self._step_fraction[...] = 1
        else:  # no positive curvature is measurable, so try a longer step
            self._step_fraction[...] = 2 * fraction
        self.parameters += change
        self._gradient[:], self._value[...] = gradient, value

    def _compute_direction(self, first_rate: float) -> Floats:
        """Nocedal's two-loop recursion."""
        pairs = [(s, y, curvature) for s, y in self._history if (curvature := _dot(s, y))]
        direction, factors = -self._gradient, []
        for s, y, curvature in pairs:
            factors.append(_dot(s, direction) / curvature)
            direction -= factors[-1] * y
        direction *= pairs[0][2] / _dot(pairs[0][1], pairs[0][1]) if pairs else first_rate
        for (s, y, curvature), factor in zip(pairs[::-1], factors[::-1], strict=True):
            direction += (factor - _dot(y, direction) / curvature) * s
        return direction
