"""Writes, checks and runs ncnn files."""
