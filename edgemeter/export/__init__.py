"""Turns a captured model into verified ONNX and TFLite files."""
