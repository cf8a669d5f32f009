"""Qualify torch, torch_npu and CANN version sets with one operator suite."""

__version__ = "0.2.0"
