"""Draws the picture in the manual: python examples/plots.py docs/plots.png"""

import sys

from matplotlib import pyplot
from sklearn.datasets import load_diabetes
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import train_test_split

import fastboost
from fastboost import plot

X, X_test, y, y_test = train_test_split(*load_diabetes(return_X_y=True, as_frame=True), random_state=1)
booster = fastboost.HistGradientBoostingRegressor(early_stopping=True, random_state=0).fit(X, y)
forest = fastboost.RandomForestRegressor(random_state=0).fit(X, y)
members = {"tree": fastboost.DecisionTreeRegressor(random_state=0), "forest": forest, "ridge": RidgeCV()}
vote = fastboost.VotingRegressor(list(members.items()), weights="validation").fit(X, y)

figure, axes = pyplot.subplots(2, 3, figsize=(13, 6.5), layout="constrained")
plot.LearningCurveDisplay.from_estimator(booster, ax=axes[0, 0])
plot.ImportanceDisplay.from_estimator(forest, ax=axes[0, 1])
plot.OutOfBagDisplay.from_estimator(forest, X, y, ax=axes[0, 2])
plot.MemberWeightsDisplay.from_estimator(vote, ax=axes[1, 0])
plot.MemberCorrelationDisplay.from_estimator(vote, X_test, y_test, ax=axes[1, 1])
plot.BiasVarianceDisplay.from_estimator(members, X, y, X_test, y_test, random_state=0, ax=axes[1, 2])
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "plots.png", dpi=70)
