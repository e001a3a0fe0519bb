"""How a fit reports on itself: to scikit-learn's callbacks, and on the bar of `verbose`."""
