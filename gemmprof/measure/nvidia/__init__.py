"""CUPTI, NVML, Nsight Compute and Nsight Systems."""
