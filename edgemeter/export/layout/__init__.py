"""Decides how every tensor lies in memory, over the whole graph.

Reshape and Transpose cost nothing here: they only change the description of a tensor. Data moves
when an operator needs an order that no copy of its input has, and then by the fewest transposes
of a rank that the target allows.
"""
