"""Threads, counters, the sampler and the cache model."""
