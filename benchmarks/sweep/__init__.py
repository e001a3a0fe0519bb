"""Every estimator, through every way in and out, beside its fastest peer: `make sweep`."""
