"""The one input path: whatever holds X, y and the weights becomes checked arrays that kernels can read."""
