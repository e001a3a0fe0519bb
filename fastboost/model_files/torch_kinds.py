"""The estimators of `fastboost.neural`, and networks as their layers' attributes and tensors."""

from typing import Any

from .. import neural
from ..neural import views
from ..neural.fusion import _Tap
from .arrays import Block
from .kind import Fields, by_attributes, made
from .requirements import require, require_shape

import torch  # isort: skip  # after `neural`, whose error names the extra


def _tensor_fields(tensor: Any) -> Fields:
    require(tensor.layout == torch.strided and not tensor.is_quantized, "Only plain tensors are supported")
    host = tensor.detach().cpu()
    order = sorted(range(host.ndim), key=lambda axis: -host.stride(axis))  # a convolution's bits depend on it
    flat = host.permute(order).contiguous().view(-1)
    return {
        "dtype": str(host.dtype).removeprefix("torch."),
        "shape": [host.shape[axis] for axis in order],
        "axes": order,
        "data": Block(flat.view(torch.uint8).numpy() if len(flat) else b""),
        "requires_grad": tensor.requires_grad,
    }


def _tensor(dtype: str, shape: list[int], axes: list[int], data: Block, requires_grad: bool) -> Any:
    kind = _dtype(dtype)
    flat = torch.from_numpy(data.data).view(kind) if len(data.data) else torch.empty(0, dtype=kind)
    require_shape(shape, len(flat))
    order = sorted(range(len(axes)), key=axes.__getitem__)
    return flat.view(shape).permute(order).detach().requires_grad_(requires_grad)


def _dtype(name: str) -> Any:
    kind = vars(torch).get(name)
    require(isinstance(kind, torch.dtype) and not name.startswith("q"), f"{name!r} is not a dtype")
    return kind


def _parameter(**fields: Any) -> Any:
    return torch.nn.Parameter(_tensor(**fields), fields["requires_grad"])


_LAYERS = (*vars(torch.nn).values(), torch.nn.modules.linear.NonDynamicallyQuantizableLinear)
KINDS = {
    **{
        f"torch.nn.{layer.__name__}": by_attributes(layer, has_subclasses=layer is torch.nn.Module)
        for layer in _LAYERS
        if isinstance(layer, type)
        and issubclass(layer, torch.nn.Module)
        and layer.__module__.startswith("torch.nn.modules.")
    },
    "torch.Tensor": made(torch.Tensor, _tensor_fields, _tensor),
    "torch.Parameter": made(torch.nn.Parameter, _tensor_fields, _parameter),
    "torch.dtype": made(torch.dtype, lambda dtype: {"name": str(dtype).removeprefix("torch.")}, _dtype),
    "torch.Size": made(
        torch.Size, lambda size: {"sizes": list(size)}, lambda sizes: torch.Size(list.copy(sizes))
    ),
    "neural.Tap": by_attributes(_Tap),
    **{
        f"neural.{name}": by_attributes(getattr(neural, name), has_subclasses=True)
        for name in (
            *("AugmentedPredictor", "DropoutEnsemble", "FeatureFusionClassifier"),
            *("SnapshotEnsembleClassifier", "SnapshotEnsembleRegressor"),
        )
    },
}
FUNCTIONS = {
    "neural.flip": views._flip,
    "neural.scale": views._scale,
    "neural.crop": views._crop,
    "torch.relu": torch.nn.functional.relu,  # a transformer layer holds its activation as a function
    "torch.gelu": torch.nn.functional.gelu,
}
