"""The parameters and attributes that classic boosting, LogitBoost and L2Boost share, described once."""

ROUNDS = {
    "learning_rate": ("float", "Multiplies what each learner adds."),
    "n_estimators": ("int", "The number of rounds. With over two classes, a round has a learner for each."),
}
CLASSIC = ROUNDS | {
    "subsample": ("float", "The share of the training rows that is drawn for each round."),
    "criterion": ("str", "Has no effect, and warns if it is set."),
    "init": (
        'estimator, "zero" or None',
        "A copy of it is fitted, and the trees start from its predictions. None is the best constant.",
    ),
    "verbose": ("int", "Above 0, a bar and a table: of ever fewer rounds at 1, and else of every round."),
    "warm_start": ("bool", "Add rounds to the fitted model, up to `n_estimators` in all."),
    "validation_fraction": ("float", "The share of rows that `n_iter_no_change` holds out."),
    "n_iter_no_change": (
        "int or None",
        "Stop when the validation loss is not lower, by `tol`, than that of any of this many rounds before.",
    ),
    "tol": ("float", "In regression, the default shrinks with a starting loss that is below 1."),
}

CLASSES = """\
classes_, n_classes_ : ndarray and int
    The labels, sorted, and their number.
"""
ROUND_ATTRIBUTES = """\
estimators_ : ndarray of fitted regressors
    The learners of each round, without the learning rate.
n_estimators_ : int
    The number of rounds in the model.
"""
CLASSIC_ATTRIBUTES = f"""{ROUND_ATTRIBUTES}\
train_score_ : ndarray of shape (n_estimators_,)
    The loss after each round, on the rows that it drew.
oob_scores_, oob_improvement_, oob_score_ : ndarray, ndarray and float
    With `subsample`, the loss on the other rows, its fall since the round before, and the last such loss.
init_ : estimator or "zero"
    What the trees start from.
n_trees_per_iteration_, max_features_ : int
    The trees in a round, and the features drawn for a split.
"""
