"""The memory that a network takes, from the size of its weights.

The factors were set by a checkpoint of Virchow2's shape: its 2.5 GB of weights took 3.4 GB in a
worker, and 11.9 GB at the peak of the export.
"""

_WORKER_BYTES = 400e6  # the libraries, an open slide and its tiles
_TENSORFLOW_BYTES = 900e6


def running_memory(weight_bytes: float) -> int:
    """Return the bytes of one worker that runs the exported network."""
    return int(_WORKER_BYTES + 1.2 * weight_bytes)


def exporting_memory(weight_bytes: float) -> int:
    """Return the export's peak, when Keras, the converter and OpenVINO all hold copies."""
    return int(_TENSORFLOW_BYTES + 4.4 * weight_bytes)
