"""Random equilibrium studies that `references` can solve, from all that the manual allows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Generator = np.random.Generator
#: Boxes of at most 18 sites, which are enumerated, and long ones with a narrow cross-section.
_SMALL_BOXES = {
    "chain": [(7,), (12,), (16,)],
    "square": [(3, 3), (4, 4), (6, 3), (8, 2), (5, 3)],
    "cubic": [(4, 2, 2), (3, 3, 2)],
    "triangular": [(3, 3), (4, 4), (6, 3)],
    "honeycomb": [(2, 2), (3, 3), (4, 2)],
    "kagome": [(2, 2), (3, 2)],
}
_LONG_BOXES = {
    "chain": [(40,), (150,), (600,)],
    "square": [(6, 5), (12, 4), (32, 4), (40, 3), (100, 4), (6, 6)],
    "cubic": [(12, 2, 2), (30, 2, 2)],
    "triangular": [(12, 3), (18, 4)],
    "honeycomb": [(12, 3), (24, 2)],
    "kagome": [(12, 2)],
}
_OPEN_BOXES = {"square": [(8, 8), (10, 10), (16, 8)], "cubic": [(8, 3, 3)], "triangular": [(9, 8)]}


class RandomStudy(NamedTuple):
    workflow: str
    overrides: dict[str, Any]
    input: NDArray[np.float64] | None = None


def _choose(random: Generator, options: list[Any]) -> Any:
    return options[random.integers(len(options))]


def _draw_coupling(random: Generator) -> float:
    """Of either sign; often of unit strength, often weak."""
    strength = _choose(random, [1.0, random.uniform(0.2, 1.5), 10 ** random.uniform(-3, -0.7)])
    return round(float(strength), 4) * _choose(random, [1, -1])


def _draw_box(random: Generator, may_be_large: bool = True) -> dict[str, Any]:
    tables = [_SMALL_BOXES, _SMALL_BOXES, _LONG_BOXES, _LONG_BOXES, _OPEN_BOXES]
    boxes = _choose(random, tables) if may_be_large else _SMALL_BOXES
    name = _choose(random, list(boxes))
    shape = _choose(random, boxes[name])
    is_open = boxes is _OPEN_BOXES or random.random() < 0.3
    settings = {"model.lattice": name, "model.boundary": "open" if is_open else "periodic"}
    return settings | dict(zip(("grid.L", "model.Ly", "model.Lz"), shape, strict=False))


def _draw_lattice(random: Generator) -> RandomStudy:
    settings = _draw_box(random) | {"model.coupling": _choose(random, [1, 1, -1, -1, 0.5, -2])}
    name, cross_section = settings["model.lattice"], settings.get("model.Ly", 1)
    if name != "chain" and random.random() < 0.5:
        key = "coupling_y" if name == "square" else _choose(random, ["coupling_y", "coupling_z"])
        settings[f"model.{key}"] = _draw_coupling(random)
    is_narrow = name == "chain" or (name == "square" and cross_section not in (5, 6))
    if is_narrow and random.random() < 0.5:
        settings["model.next_coupling"] = round(0.6 * _draw_coupling(random), 4)
    return RandomStudy("phase_diagram", settings)


def _draw_disordered(random: Generator) -> RandomStudy:
    choices = [
        {"model.disorder": "bimodal"},
        {"model.disorder": "gaussian"},
        {"model.disorder": "bimodal", "model.negative_share": 0.12},
        {"model.disorder": "gaussian", "model.mean_coupling": 1.5},
        {"model.dilution": 0.35},
        {"model.vacancies": 0.25},
        {"model.random_field": round(random.uniform(0.2, 1.5), 2)},
    ]
    settings = (
        _draw_box(random) | _choose(random, choices) | _choose(random, [{}, {}, *choices[4:]])
    )
    return RandomStudy("phase_diagram", settings | {"model.coupling": _choose(random, [1, 1, -1])})


def _draw_complete_glass(random: Generator) -> RandomStudy:
    settings = {"model": "sk", "grid.L": int(random.integers(8, 18))}
    return RandomStudy(
        "phase_diagram", settings | {"model.random_field": _choose(random, [0, 0.3])}
    )


def _draw_potts(random: Generator) -> RandomStudy:
    state_count = _choose(random, [2, 3, 3, 4, 5, 7, 10])
    boxes = [("square", (3, 2)), ("square", (20, 2)), ("chain", (5,)), ("chain", (60,))]
    if state_count <= 4:
        boxes += [("square", (3, 3)), ("square", (12, 3)), ("triangular", (3, 3))]
    name, shape = _choose(random, boxes)
    settings = {"model.states": state_count, "model.lattice": name}
    settings |= {"model.boundary": _choose(random, ["open", "periodic"]), "model.coupling": 2}
    return RandomStudy(
        "phase_diagram", settings | dict(zip(("grid.L", "model.Ly"), shape, strict=False))
    )


def _draw_block(random: Generator, size: int, is_frustrated: bool) -> NDArray[np.float64]:
    values = random.normal(size=(size, size)) if random.random() < 0.6 else np.ones((size, size))
    signs = random.choice([-1, 1], (size, size)) if is_frustrated else np.sign(values)
    return np.triu(values * signs * (random.random((size, size)) < random.uniform(0.4, 1)), 1)


def _draw_graph(random: Generator) -> RandomStudy:
    upper = _draw_block(random, 16, is_frustrated=True)
    fields = random.normal(size=16) * _choose(random, [0, 0, 0.1, 0.6])
    return RandomStudy("graph", {}, upper + upper.T + np.diag(fields))


def _draw_linked_blocks(random: Generator) -> RandomStudy:
    """A chain of dense blocks, each joined to the next by one or two bonds."""
    count, size = _choose(random, [(2, 8), (2, 8), (4, 4), (3, 5), (3, 9), (8, 6), (20, 5)])
    is_frustrated, link = random.random() < 0.4, 10 ** random.uniform(-2, 0.3)
    upper = np.zeros((count * size, count * size))
    for first in range(0, len(upper), size):
        block = slice(first, first + size)
        upper[block, block] = _draw_block(random, size, is_frustrated)
        for _ in range(random.integers(1, 3) if first else 0):
            ends = first - 1 - random.integers(size), first + random.integers(size)
            upper[ends] = link * (_choose(random, [1, -1]) if is_frustrated else 1)
    fields = random.normal(size=len(upper)) * _choose(random, [0, 0, 0.05, 0.3])
    return RandomStudy("graph", {}, upper + upper.T + np.diag(fields))


_FAMILIES: list[Callable[[Generator], RandomStudy]] = [
    *[_draw_lattice] * 7,
    *[_draw_disordered] * 4,
    *[_draw_linked_blocks] * 4,
    *[_draw_graph] * 2,
    *[_draw_potts] * 2,
    _draw_complete_glass,
]


def draw_study(random: Generator) -> RandomStudy:
    """Four points: one model and field, at temperatures from 0.1 to 4."""
    study = _choose(random, _FAMILIES)(random)
    samplers = [*["metropolis"] * 6, "heat_bath", "swendsen_wang", "tempering", "wolff"]
    sampler = _choose(random, samplers[:-1] if "model.states" in study.overrides else samplers)
    field = _choose(random, [0, 0, 0, 10 ** random.uniform(-2.5, 0), random.uniform(-5, 5)])
    settings = {
        "sampler": sampler,
        "seed": int(random.integers(2**31)),
        "grid.field": round(float(field), 4),
        "grid.temperature": sorted(
            np.exp(random.uniform(np.log(0.1), np.log(4), 4)).round(5).tolist()
        ),
    }
    if sampler in ("metropolis", "heat_bath") and random.random() < 0.15:
        settings["sampler.order"] = "random"
    return study._replace(overrides=study.overrides | settings)
