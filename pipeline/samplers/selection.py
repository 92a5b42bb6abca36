"""Selection of a kernel from conf/kernel."""

import pkgutil
from typing import Any

from pipeline.core import registry
from pipeline.core.errors import InputError
from pipeline.models.base import Model
from pipeline.samplers.base import KernelSampler, Options
from pipeline.samplers.tempering.sampler import LadderSampler, Tempering


def select_kernel(model: Model, options: Options) -> tuple[str, type[KernelSampler[Any]]]:
    """Return the first kernel, by `_rank_`, that implements the sampler and supports `model`."""
    kernels = sorted(registry.load_options("kernel").items(), key=lambda item: item[1]["_rank_"])
    reason = None
    for name, entry in kernels:
        if options["name"] in entry["_samplers_"]:
            kernel = registry.resolve_target("kernel", name)
            if (reason := kernel.get_unsupported_reason(model, options)) is None:
                return name, kernel
    raise InputError(f"sampler={options['name']} does not support this model: {reason}")


def select_ladder_kernel(
    model: Model, options: Options
) -> tuple[str, type[LadderSampler], Options]:
    """Return the kernel's name, its tempering class, and `options` with the kernel added."""
    name, kernel = select_kernel(model, options)
    target = registry.get_option("kernel", name).get("_tempered_")
    ladder_class = pkgutil.resolve_name(target) if target else Tempering
    return name, ladder_class, {**options, "kernel": kernel}
