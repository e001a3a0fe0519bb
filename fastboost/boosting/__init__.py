"""Gradient boosting: losses, the loop over rounds, the fitted model and the estimators."""
