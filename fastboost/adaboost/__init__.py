"""AdaBoost, and bags of it on balanced undersamples."""
