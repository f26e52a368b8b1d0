"""Turns a PyTorch module or an ONNX file into our graph, and finds its blocks."""
