"""Run in the GPU image by `make image-gpu`: TensorFlow imports, and would find its CUDA libraries.

TensorFlow opens them only once it has seen a GPU, so this looks along its search path itself.
"""

import ctypes
import re
from pathlib import Path

import tensorflow as tf

NEEDED = ("cudart", "cublas", "cublasLt", "cufft", "cusolver", "cusparse", "cudnn", "nccl")

assert tf.sysconfig.get_build_info()["is_cuda_build"]
library = Path(tf.sysconfig.get_lib(), "libtensorflow_framework.so.2")
search_path = re.findall(rb"\$ORIGIN/([\w./]*nvidia/[\w/]+)", library.read_bytes())
folders = [library.parent / relative.decode() for relative in search_path]
for name in NEEDED:
    found = [path for folder in folders for path in folder.glob(f"lib{name}.so.*")]
    assert found, f"lib{name} is not on TensorFlow's search path"
    ctypes.CDLL(str(found[0]))
print(f"TensorFlow {tf.__version__} loads:", *NEEDED)
