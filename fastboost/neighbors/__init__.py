"""Exact nearest neighbours, and the classifier and regressor that they give."""
