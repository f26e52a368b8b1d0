"""Connects to a device, finds out what it has, and sets up its wheels and clocks."""
