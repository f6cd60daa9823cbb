"""Solving a POMDP, by a search among its beliefs that closes in on the value from both sides."""
