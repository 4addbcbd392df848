import os

import pytest

from gemmprof.measure.cpu import threads


@pytest.mark.skipif(len(threads.ALLOWED) < 2, reason="needs two CPUs")
def test_a_turn_moves_to_a_cpu_and_stays_unpinned():
    allowed = os.sched_getaffinity(0)
    for cpu in sorted(allowed)[:2]:
        arrivals = []
        for _ in range(20):  # a busy scheduler may move it on at once
            threads.move_to(cpu)
            arrivals.append(threads.current_cpu())
        assert cpu in arrivals and os.sched_getaffinity(0) == allowed
