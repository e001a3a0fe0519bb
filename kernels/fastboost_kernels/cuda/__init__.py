"""The CUDA back end, on CuPy. Its kernels give the same bits as their twins in `cpu`."""
