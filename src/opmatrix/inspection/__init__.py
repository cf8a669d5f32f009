"""What a torch_npu wheel shows with no NPU. It is static evidence, and never a result."""
