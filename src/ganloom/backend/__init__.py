"""Setting PyTorch up for this machine: devices, threads and compilation."""
