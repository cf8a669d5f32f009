"""PyTorch's own OpInfo database as a suite."""
