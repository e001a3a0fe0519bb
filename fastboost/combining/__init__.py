"""Ensembles of any estimators, on one out-of-fold engine."""
