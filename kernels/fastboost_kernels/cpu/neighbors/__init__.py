"""Exact nearest neighbours: integer estimates rule rows out, and float64 distances rank the rest."""
