"""The parameters and attributes that the three estimators document alike."""

from ..trees import docstrings

_PARAMETERS = {
    "n_neighbors": ("int", "How many neighbours `kneighbors` finds, and how many vote."),
    "radius": ("float", "How far `radius_neighbors` looks."),
    "weights": (
        '{"uniform", "distance"}, callable or None',
        'By "distance", exact matches take the whole vote. A callable maps distances to weights.',
    ),
    "algorithm": (
        '{"auto", "ball_tree", "kd_tree", "brute"}',
        'Sets the speed, never the answer. "auto" fits the leaves of our tree to the data.',
    ),
    "leaf_size": (
        "int",
        "The most rows in a leaf when a tree is named. Ours keeps it from 512 to 4,096.",
    ),
    "p": ("float", "The power of the Minkowski metric."),
    "metric": (
        "str, callable or DistanceMetric",
        "Minkowski's family and cosine run on our kernels. The rest use scikit-learn's distances.",
    ),
    "metric_params": ("dict or None", "Further arguments of the metric."),
}
_ATTRIBUTES = """\
effective_metric_ : str or callable
    The metric, with Minkowski's powers 1, 2 and infinity under their own names.
effective_metric_params_ : dict
    Its arguments.
n_features_in_ : int
    The width of X in fit.
feature_names_in_ : ndarray of shape (n_features,)
    The column names in fit, if they were all strings.
n_samples_fit_ : int
    The rows of X in fit.
"""
_CLASSES = """\
classes_ : ndarray of shape (n_classes,), or a list of one for each output
    The sorted labels.
outputs_2d_ : bool
    Whether y had several columns.
"""


def documented(kind: docstrings.Kind) -> docstrings.Kind:
    """With the trees' section on parameters, but none of their attributes."""
    head = str(docstrings.documented(_PARAMETERS, "\0")(kind).__doc__).partition("\0")[0]
    kind.__doc__ = head + _CLASSES * hasattr(kind, "predict_proba") + _ATTRIBUTES
    return kind
