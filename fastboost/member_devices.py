"""An ensemble's `device`, handed down to members that leave theirs at "auto"."""

from collections.abc import Iterable
from typing import Any

from sklearn.base import clone

from .devices import DeviceError, check_device_name, device_for, to_host


def inherit_device(member: Any, device: str) -> None:
    """For an ensemble's own copy of a fastboost estimator, which is shown X where it lies."""
    if member.device == "auto":
        member.device = device
    elif device != "auto":
        _require_gpu_of([member], device)


def placed_member(ensemble: Any, member: Any, X: Any) -> Any:
    """Any estimator, or a copy that is told the device: it will see only host arrays."""
    device = device_for(ensemble.device, X)
    if (device, ensemble.device) == ("cpu", "auto"):
        return member
    if unset := [name for name, value in _devices_of(member).items() if value in ("auto", None)]:
        member = clone(member).set_params(**dict.fromkeys(unset, device))
    _require_gpu_of([member], device)
    return member


def for_members(ensemble: Any, X: Any, are_fitted: bool) -> Any:
    """X on the host, for members that are fitted or asked one by one."""
    if are_fitted and (device := device_for(ensemble.device, X)) != "cpu":
        members = ensemble.estimators_
        _require_gpu_of(getattr(members, "flat", members), device)
    return to_host(X)


def _devices_of(member: Any) -> dict[str, Any]:
    """At any depth, as in a pipeline."""
    parameters = member.get_params() if hasattr(member, "get_params") else {}
    return {name: value for name, value in parameters.items() if name.rpartition("__")[2] == "device"}


def _require_gpu_of(members: Iterable[Any], device: str) -> None:
    """Unless the device is the CPU, one of the members must be set to use a GPU."""
    check_device_name(device)
    kinds = set()
    for member in members:
        chosen = (str(device_for(own, None)) for own in _devices_of(member).values())
        if device == "cpu" or any(name.startswith("cuda") for name in chosen):
            return
        kinds.add(type(member).__name__)
    raise DeviceError(
        f"The ensemble's device is {device!r}, but its {' and '.join(sorted(kinds))} is set to run only on "
        "the CPU, or has no `device`. Pass device='cpu', or fit with members that take a GPU."
    )
