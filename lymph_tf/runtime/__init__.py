"""Runs exported networks on a CPU through OpenVINO, without TensorFlow."""
