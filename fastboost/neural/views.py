"""Transforms of a batch of images, whose last two axes are height and width. Lists of them add up."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .running import widened

Transform = Callable[[Tensor], Any]
Size = int | tuple[int, int]


def flips(horizontal: bool = True, vertical: bool = False) -> list[Transform]:
    """The mirror images. With both, the half turn too."""
    wanted = {(-1,): horizontal, (-2,): vertical, (-2, -1): horizontal and vertical}
    return [partial(_flip, axes=axes) for axes, is_wanted in wanted.items() if is_wanted]


def scales(factors: Sequence[float] = (0.75, 1.25)) -> list[Transform]:
    """The images resized bilinearly by each factor, for a network that takes any size."""
    return [partial(_scale, factor=factor) for factor in factors]


def fixed_crops(size: Size, padding: int = 0) -> list[Transform]:
    """The four corners and the centre, after `padding` zeros are added on each side."""
    places = (0, 0), (0, 1), (1, 0), (1, 1), (0.5, 0.5)
    return [partial(_crop, size=size, padding=padding, place=place) for place in places]


def random_crops(size: Size, n_crops: int = 4, padding: int = 0) -> list[Transform]:
    """Each crops a whole batch at one random place, after `padding` zeros are added on each side."""
    return [partial(_crop, size=size, padding=padding, place=None) for _ in range(n_crops)]


def is_view(transform: Any) -> bool:
    """Whether it is one of these, which return new tensors and leave their input alone."""
    return getattr(transform, "func", None) in (_flip, _scale, _crop)


def _size_of(images: Tensor) -> tuple[int, int]:
    if images.ndim < 3:
        raise ValueError(
            f"Images need a height and a width, but a batch has shape {tuple(images.shape)}. "
            "For flat rows, pass image_shape."
        )
    return images.shape[-2], images.shape[-1]


def _flip(images: Tensor, axes: tuple[int, ...]) -> Tensor:
    _size_of(images)
    return images.flip(axes)


def _scale(images: Tensor, factor: float) -> Tensor:
    old = _size_of(images)
    new = [round(factor * length) for length in old]
    planes = widened(images).reshape(len(images), -1, *old)
    resized = torch.nn.functional.interpolate(planes, new, mode="bilinear", antialias=factor < 1)
    return resized.reshape(*images.shape[:-2], *new).to(images.dtype if images.is_floating_point() else None)


def _crop(images: Tensor, size: Size, padding: int, place: tuple[float, float] | None) -> Tensor:
    """`place` is the share of the spare height above the crop, and of the spare width to its left."""
    height, width = size if isinstance(size, Sequence) else (size, size)
    whole = [length + 2 * padding for length in _size_of(images)]
    spare = whole[0] - height, whole[1] - width
    if min(spare) < 0 or min(height, width) < 1:
        raise ValueError(f"A crop of {height} x {width} does not fit in images of {whole[0]} x {whole[1]}.")
    if place is None:
        top, left = (int(torch.randint(room + 1, ())) for room in spare)
    else:
        top, left = (int(share * room) for share, room in zip(place, spare, strict=True))
    padded = torch.nn.functional.pad(images, [padding] * 4) if padding else images
    return padded[..., top : top + height, left : left + width].clone(memory_format=torch.contiguous_format)
