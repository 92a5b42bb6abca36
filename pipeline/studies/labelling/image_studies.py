"""The labelling studies that read images: denoising and stereo."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from pipeline.core.errors import InputError
from pipeline.core.settings import ParameterScope
from pipeline.core.study import Input
from pipeline.io.images import Pixels, convert_to_grey, read_image
from pipeline.studies.labelling import image_costs, synthetic_images
from pipeline.studies.labelling.model import Labels
from pipeline.studies.labelling.study import Costs, ImageProblem, LabellingStudy

_get_noisy_example = lru_cache(maxsize=4)(
    lambda labels: synthetic_images.generate_noisy_image(256, labels)
)
_get_stereo_example = lru_cache(maxsize=4)(
    lambda labels: synthetic_images.generate_stereo_pair(192, 256, labels)
)


@dataclass(frozen=True)
class DenoisingProblem(ImageProblem):
    has_grey_labels: ClassVar[bool] = True

    data: Input | None
    noise_std: float | None
    outlier_fraction: float | None

    def get_image(self) -> Pixels:
        image = self.data.arrays["image"] if self.data else _get_noisy_example(self.label_count)[0]
        return image[..., None]

    def get_ground_truth(self) -> Labels | None:
        return None if self.data else _get_noisy_example(self.label_count)[1]

    def compute_costs(self) -> Costs:
        image = self.get_image()[..., 0]
        noise = image_costs.estimate_noise(image, self.label_count)
        noise = noise._replace(
            std=self.noise_std or noise.std,
            outlier_fraction=self.outlier_fraction or noise.outlier_fraction,
        )
        costs = image_costs.compute_denoising_costs(image, self.label_count, noise)
        return Costs(costs, label_step=image_costs.compute_step_size(self.label_count, noise))


@dataclass(frozen=True)
class StereoProblem(ImageProblem):
    data: Input | None

    def _get_views(self) -> tuple[Pixels, Pixels]:
        if self.data:
            return self.data.arrays["left"], self.data.arrays["right"]
        return _get_stereo_example(self.label_count)[:2]

    def get_image(self) -> Pixels:
        return self._get_views()[0]

    def get_ground_truth(self) -> Labels | None:
        return None if self.data else _get_stereo_example(self.label_count)[2]

    def compute_costs(self) -> Costs:
        left, right = self._get_views()
        return Costs(
            image_costs.compute_matching_costs(left, right, self.label_count),
            image_costs.compute_contrast_weights(left),
        )


class DenoiseStudy(LabellingStudy):
    noise: Annotated[float, Field(ge=1e-6, le=10)] | None
    outliers: Annotated[float, Field(ge=1e-12, lt=0.5)] | None
    mask_color: Annotated[
        Literal["white", "black"] | None, ParameterScope.RUNTIME
    ]  # acts through the digest

    def get_image_problem(self) -> ImageProblem:
        return DenoisingProblem(self.labels, self.data, self.noise, self.outliers)

    def read_input(self, sources: Sequence[Any], mask: Any) -> Input | None:
        if not sources and mask is None:
            return None
        if len(sources) != 1:
            raise InputError(f"{self.workflow} takes one image as --input, not {len(sources)}")
        image, name = (
            convert_to_grey(read_image(sources[0])),
            _describe_source(sources[0], "the image"),
        )
        if mask is not None:
            mask_pixels, mask_name = (
                convert_to_grey(read_image(mask)),
                _describe_source(mask, "the mask"),
            )
            _check_same_size(image, mask_pixels, name, mask_name)
            missing = self._find_missing_pixels(mask_pixels, mask_name)
            image = np.where(missing, np.float32(np.nan), image)
        size, masked_count = f"{image.shape[1]}×{image.shape[0]}", np.isnan(image).sum()
        description = f"Read {name}: {size} pixels, {masked_count:,} masked"
        return Input({"image": image}, description)

    def _find_missing_pixels(self, mask_pixels: Pixels, name: str) -> NDArray[np.bool_]:
        is_white = mask_pixels > mask_pixels.max(initial=0) / 2
        if self.mask_color is None and is_white.mean() > 0.5:
            raise InputError(
                f"{name} is {is_white.mean():.1%} white, which would mask most pixels. Which "
                "colour marks the holes? Set mask_color=black or mask_color=white"
            )
        missing = ~is_white if self.mask_color == "black" else is_white
        if missing.all():
            raise InputError(f"with mask_color={self.mask_color}, {name} masks every pixel")
        return missing


class StereoStudy(LabellingStudy):
    def get_image_problem(self) -> ImageProblem:
        return StereoProblem(self.labels, self.data)

    def read_input(self, sources: Sequence[Any], mask: Any) -> Input | None:
        super().read_input([], mask)
        if not sources:
            return None
        if len(sources) != 2:
            raise InputError(
                f"{self.workflow} takes two images, not {len(sources)}: --input LEFT --input RIGHT"
            )
        left, right = map(read_image, sources)
        names = (
            _describe_source(sources[0], "the left view"),
            _describe_source(sources[1], "the right view"),
        )
        _check_same_size(left, right, *names)
        if left.shape != right.shape:  # only one of them has colour
            left, right = convert_to_grey(left)[..., None], convert_to_grey(right)[..., None]
        size = f"{left.shape[1]}×{left.shape[0]}"
        description = f"Read {names[0]} (left) and {names[1]} (right): {size} pixels"
        return Input({"left": left, "right": right}, description)


def _describe_source(source: Any, default: str) -> str:
    return str(source) if isinstance(source, str | Path) else default


def _check_same_size(one: Pixels, other: Pixels, name: str, other_name: str) -> None:
    if one.shape[:2] != other.shape[:2]:
        sizes = [f"{image.shape[1]}×{image.shape[0]}" for image in (one, other)]
        raise InputError(f"{name} is {sizes[0]} but {other_name} is {sizes[1]}; they must match")
