"""Tree models as ONNX graphs. Only `entry` loads without the onnx extra."""
