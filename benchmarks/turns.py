"""Compile on every core at once, and then time on the GPU one process at a time."""

import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor


def _tried(step, task, *more):
    """Its result in a list, which is empty if it failed."""
    try:
        return [step(*task, *more)]
    except Exception as error:
        print("FAILED:", *task, repr(error)[:800], file=sys.stderr)
        return []


def _work(prepare, measure, queue, all_prepared, gpu):
    import on_gpu
    import torch

    prepared = []
    for number, task in iter(queue.get, None):
        prepared += [(number, task, found) for found in _tried(prepare, task)]
        torch.cuda.empty_cache()
    all_prepared.wait()
    with gpu, on_gpu.clock().running():
        results = {
            number: result
            for number, task, found in prepared
            for result in _tried(measure, task, found)
        }
        torch.cuda.empty_cache()
    return results


def in_turns(tasks, prepare, measure):
    """For each task, `measure(*task, prepare(*task))`; or None, if either failed."""
    count = min(len(os.sched_getaffinity(0)), len(tasks))
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(count, context) as pool:
        shared = manager.Queue(), manager.Barrier(count), manager.Lock()
        for item in [*enumerate(tasks), *[None] * count]:
            shared[0].put(item)
        parts = [pool.submit(_work, prepare, measure, *shared) for _ in range(count)]
        results = {number: found for part in parts for number, found in part.result().items()}
    return [results.get(number) for number in range(len(tasks))]
