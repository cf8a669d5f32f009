"""Small implementations of the helpers that Ascend's own test files import."""
