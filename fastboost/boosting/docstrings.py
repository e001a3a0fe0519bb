"""The parameters and attributes that the boosting estimators share, described once."""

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
HIST = {
    "learning_rate": ("float", "Multiplies every leaf's value."),
    "max_iter": ("int", "The most rounds. A round adds one tree for each output."),
    "max_leaf_nodes": ("int or None", "The most leaves in a tree."),
    "min_samples_leaf": ("int", "The fewest training rows in a leaf."),
    "l2_regularization": ("float", "Added to a leaf's sum of hessians."),
    "max_features": ("float", "The share of the allowed features that is drawn for each split."),
    "max_bins": (
        "int",
        "The most bins of a feature, up to 65,535, besides the one for missing values. The rarest "
        "categories beyond it share a bin.",
    ),
    "categorical_features": (
        '"from_dtype", array-like of bool, int or str, or None',
        'A mask, numbers or names of the categorical features; "from_dtype" takes category and string '
        "columns. Categories are matched by value, and an unseen one is missing.",
    ),
    "monotonic_cst": (
        "array-like of -1, 0 and 1, dict by feature name, or None",
        "Whether the prediction must fall, is free, or must rise with each numeric feature.",
    ),
    "interaction_cst": (
        '"pairwise", "no_interactions", sequence of sets of int, or None',
        "The features that may share a branch. Those in no set form one more set.",
    ),
    "warm_start": ("bool", "Add rounds to the fitted model, up to `max_iter` in all."),
    "early_stopping": (
        '"auto" or bool',
        'Stop when the score no longer improves. "auto" does so above 10,000 rows.',
    ),
    "scoring": (
        '"loss", str, callable or None',
        "What early stopping watches: the loss, a scikit-learn scorer, or with None the `score` method.",
    ),
    "validation_fraction": (
        "float, int or None",
        "The share or number of rows held out for early stopping. None watches the training rows.",
    ),
    "n_iter_no_change": ("int", "The rounds without improvement that end the fit."),
    "tol": ("float", "A smaller gain in score is no improvement."),
    "verbose": (
        "int",
        "1 shows a bar with the time left and prints a summary, 2 also a line for each round.",
    ),
    "random_state": (
        "int, RandomState or None",
        "Seeds the validation split, `subsample` and `max_features`.",
    ),
    "subsample": ("float", "The chance that a row is used for a round's trees."),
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
HIST_ATTRIBUTES = """\
n_iter_ : int
    The rounds in the model.
n_trees_per_iteration_ : int
    The number of outputs.
do_early_stopping_ : bool
    Whether early stopping was on.
train_score_, validation_score_ : ndarray of shape (n_iter_ + 1,)
    The scores before the first round and after each. Empty if they were not watched.
is_categorical_ : ndarray of shape (n_features,) or None
    Which features are categorical; None if none is.
"""
