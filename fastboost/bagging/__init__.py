"""Bagging of any estimator. Trees go to the forest engine."""
