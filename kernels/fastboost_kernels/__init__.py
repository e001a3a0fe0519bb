"""The kernels behind fastboost. They know arrays only: nothing here imports scikit-learn."""
