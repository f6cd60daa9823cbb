"""The simulator, and the methods that learn from its samples."""
