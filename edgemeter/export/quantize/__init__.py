"""Quantization to int8, on the graph that all writers share. It needs inputs, but no labels."""
