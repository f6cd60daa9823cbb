"""The expression language: parse, resolve names, and evaluate over arrays."""
