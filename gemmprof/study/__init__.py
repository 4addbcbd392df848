"""Sweeps and tuning: planning, storing, resuming, and running here or on Slurm."""
