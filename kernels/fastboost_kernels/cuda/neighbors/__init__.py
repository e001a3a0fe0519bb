"""Exact neighbours on a GPU: a float16 filter marks candidates, which are then measured in float64."""
