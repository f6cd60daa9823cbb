"""Solving a model over a grid of parameters."""
