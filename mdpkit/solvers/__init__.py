"""Optimal control and policy evaluation, with proven error bounds."""
