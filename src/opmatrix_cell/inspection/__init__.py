"""Runs the real torch_npu on stub libraries, in a process that no case ever shares."""
