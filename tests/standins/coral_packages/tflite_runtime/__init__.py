"""Stands in for a Coral's tflite_runtime and libedgetpu, on top of TensorFlow 2.5."""

__version__ = "2.5.0.standin"
