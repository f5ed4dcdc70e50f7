"""Prints how many GPUs TensorFlow can use, for a process that must not load it itself."""

import tensorflow as tf

if __name__ == "__main__":
    print(len(tf.config.list_physical_devices("GPU")))
