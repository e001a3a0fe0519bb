"""Running an unedited scikit-learn program on our estimators."""
