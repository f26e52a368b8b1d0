"""Panoptic FPN (Kirillov et al., 2019) on an LVT backbone, with fixed shapes throughout."""
