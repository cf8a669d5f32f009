"""What is particular to Ascend. Nothing here imports torch_npu until it is used."""
