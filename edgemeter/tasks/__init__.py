"""The tasks: depth, classification and segmentation, each with data, metrics and training."""
