"""Which of a call's metadata goes to which member, with scikit-learn's metadata routing or without."""

from collections import defaultdict
from typing import Any

from sklearn import get_config
from sklearn.utils.metadata_routing import get_routing_for_object, process_routing
from sklearn.utils.validation import has_fit_parameter

from .sklearn_adapter import refuse_unrouted


def is_routing() -> bool:
    return get_config()["enable_metadata_routing"]


def routed(router: Any, method: str, parameters: dict[str, Any]) -> Any:
    """What each method of `router.estimator` is to be given. Without metadata routing, any is refused."""
    refuse_unrouted(router, method, parameters)
    return defaultdict(dict, process_routing(router, method, **parameters)["estimator"])


def takes_sample_weight(estimator: Any) -> bool:
    if is_routing():
        return bool(get_routing_for_object(estimator).consumes("fit", ("sample_weight",)))
    return has_fit_parameter(estimator, "sample_weight")


def routed_to_members(
    router: Any, names: list[str], parameters: dict[str, Any]
) -> tuple[dict[str, dict[str, Any]], Any]:
    """What each member's `fit` is to be given, and the groups of the splitter that is routed to as `cv`."""
    groups, others = parameters.get("groups"), {k: v for k, v in parameters.items() if k != "groups"}
    if not is_routing():
        return dict.fromkeys(names, others), groups
    routing = router.get_metadata_routing()
    routes = process_routing(router, "fit", **parameters if routing.consumes("fit", ["groups"]) else others)
    if "cv" in dict(routing):
        groups = routes["cv"]["split"].get("groups", groups)
    return {name: dict(routes[name]["fit"]) for name in names}, groups


def routed_to_final(stack: Any, parameters: dict[str, Any]) -> dict[str, Any]:
    """What the final estimator's `predict` is to be given."""
    if not is_routing():
        return parameters
    return process_routing(stack, "predict", **parameters)["final_estimator_"]["predict"]


def taken_by_fit(final: Any, parameters: dict[str, Any]) -> dict[str, Any]:
    """The weights always, since the final estimator need not request them, and what else it has a use for."""
    requested = get_routing_for_object(final).consumes("fit", parameters) if is_routing() else ()
    return {
        name: value
        for name, value in parameters.items()
        if name == "sample_weight" or name in requested or has_fit_parameter(final, name)
    }
