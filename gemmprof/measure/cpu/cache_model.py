"""Set up the cache model, feed it, and scale what it counted."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from ...compiler import capture
from ...compiler.code_cache import cached_callback
from ...compiler.instrument import SITE_SHIFT, SLACK, Runtime, Site
from ...core.machine import Cache
from ...core.stats import t_quantile
from ...hardware.vectors import VECTOR_BYTES
from . import cache_kernel as k

TRACE_ENTRIES = 1024  # small enough to stay in the real L1
MOST_SITES, MOST_COUNTERS = 1 << 15, 1 << 18
# The budget is in accesses rather than seconds, so that results repeat. All 64 classes of sets are
# simulated at first, then 16, then 8; in the end the rest of the call is only counted.
ALL_SETS_UNTIL, SIXTEEN_UNTIL, STOP_AFTER = 40_000_000, 500_000_000, 2_200_000_000
BRIEF_ACCESSES = 200_000_000  # in a brief simulation, after which only stretches are modelled
LONG_FLOPS = 1 << 30  # such a call would drop the wider tiers anyway, so it skips them
# The 8 cover every remainder of 8 and the 16 every remainder of 16, so that a pattern that repeats
# with a power of two, such as the edges of tiles, is sampled in proportion.
EIGHT = (0, 9, 18, 27, 36, 45, 54, 63)
SIXTEEN = (*EIGHT, *(number ^ 40 for number in EIGHT))
NEVER = 1 << 62


@cache
def _drain() -> Any:
    signature = numba.void(numba.types.CPointer(numba.int64))
    with capture.remarks():  # LLVM may still be talking, and this code is not the user's
        return cached_callback(k.drain, signature, error_model="numpy")


class CacheModel:
    """Its memory depends on the caches and on the kernel's code, never on the problem."""

    def __init__(self, caches: Sequence[Cache], operands: Sequence[tuple[int, int]]) -> None:
        self.caches, self.operands = list(caches), operands
        sizes = {
            k.TRACE: TRACE_ENTRIES + SLACK,
            k.KEPT: 2 * (TRACE_ENTRIES + SLACK) + 1,
            k.BY_CLASS: 64 * (k.MOST_LEVELS + 1),
            k.SITES: (MOST_SITES + 1) * k.SITE_FIELDS,
            k.STATS: (MOST_SITES + 1) * k.TIERS * k.OPERANDS * k.STAT_FIELDS,
            k.HALFWAY_STATS: MOST_SITES * k.TIERS * k.OPERANDS * k.STAT_FIELDS,
        }
        levels = [*range(len(caches) - 1), k.MOST_LEVELS]
        for level, one in zip(levels, caches, strict=True):
            sizes[k.GEOMETRY + 3 * level] = one.bytes // one.line
        self.m = m = np.zeros(
            k.HEADER + sum(sizes.values()), np.int64
        )  # untouched pages cost nothing
        m[list(sizes)] = k.HEADER + np.cumsum([0, *sizes.values()])[:-1]
        for level, one in zip(levels, caches, strict=True):
            m[k.GEOMETRY + 3 * level + 1 :][:2] = one.bytes // one.line // one.ways, one.ways
        m[k.CURSOR] = m[k.TRACE_ADDRESS] = m.ctypes.data + 8 * m[k.TRACE]
        m[k.LEVELS], m[k.LINE_SHIFT] = len(caches) - 1, caches[0].line.bit_length() - 1
        m[k.RANGES : k.RANGES + 6] = np.ravel(operands)
        m[k.TIER_OF_CLASS : k.TIER_OF_CLASS + 64] = [
            (n not in EIGHT) + (n not in SIXTEEN) for n in range(64)
        ]
        masks = [sum(1 << n for n in classes) for classes in (EIGHT, SIXTEEN, range(64))]
        m[k.TIER_MASKS : k.TIER_MASKS + 3] = np.array(masks, np.uint64).view(np.int64)
        self.counters = np.zeros(MOST_COUNTERS, np.int64)
        m[k.COUNTERS] = self._place_of(self.counters)
        limit = int(m[k.TRACE_ADDRESS]) + 8 * TRACE_ENTRIES
        self.runtime = Runtime(
            self.counters.ctypes.data, m.ctypes.data, limit, _drain().address, m.ctypes.data
        )
        self.twin: CacheModel | None = None

    def _place_of(self, other: NDArray[np.int64]) -> int:
        return int(other.ctypes.data - self.m.ctypes.data) // 8

    @property
    def _sites(self) -> int:
        return int(self.m[k.SITE_COUNT])

    def start(
        self,
        warm: bool,
        sample: bool,
        flops: int = 0,
        pad_every: int | None = None,
        is_brief: bool = False,
    ) -> None:
        """Empty caches, or as a call before would have left them: A, B and then C touched."""
        m = self.m
        m[m[k.GEOMETRY] :] = m[k.TWIN] = 0
        self.twin = None
        m[k.PAD_SHIFT] = pad_every.bit_length() - 1 if pad_every else 62
        m[k.TIER], m[k.PAUSE_AFTER], m[k.STOP_AFTER], m[k.IS_PAUSED] = k.TIERS, NEVER, NEVER, 0
        m[k.TIER_LIMITS : k.TIER_LIMITS + k.TIERS] = NEVER
        spare = m[m[k.SITES] + MOST_SITES * k.SITE_FIELDS - k.SITE_FIELDS :]
        for index, (start, length) in enumerate(self.operands if warm else ()):
            spare[k.SIZE], spare[k.STORE] = 1, index == 2
            first = start + max(0, length - 2 * self.caches[-2].bytes)
            self.feed(np.arange(first, start + length, self.caches[0].line), MOST_SITES - 1)
        self._stats()[:] = self._site_table()[:, k.LAST :] = 0
        self.counters[:] = self._by_class()[:] = 0
        m[k.SEEN] = m[k.MODELLED] = m[k.IS_PAST_HALFWAY] = 0
        if sample:
            separable = all(c.bytes // c.line // c.ways % 64 == 0 for c in self.caches)
            m[k.STOP_AFTER] = STOP_AFTER if separable else SIXTEEN_UNTIL
            m[k.PAUSE_AFTER] = BRIEF_ACCESSES if is_brief else m[k.STOP_AFTER]
            if separable:
                sixteen_until = BRIEF_ACCESSES // 2 if is_brief else SIXTEEN_UNTIL
                m[k.TIER_LIMITS + 1 : k.TIER_LIMITS + 3] = sixteen_until, ALL_SETS_UNTIL
                m[k.TIER] -= (flops > LONG_FLOPS) + (flops > 8 * LONG_FLOPS)

    def add_twin(self, twin: "CacheModel") -> None:
        """Until the next `start`, hand all that this model gets to another, which has started."""
        self.twin, twin.counters = twin, self.counters
        self.m[k.TWIN], twin.m[k.COUNTERS] = self._place_of(twin.m), twin._place_of(self.counters)

    def describe(self, sites: Sequence[Site]) -> None:
        self.m[k.SITE_COUNT] = len(sites)
        table = self._site_table()
        table[:, k.BLOCK] = [s.block for s in sites]
        table[:, k.SIZE], table[:, k.STORE] = [s.size for s in sites], [s.store for s in sites]
        table[:, k.PIECE] = [min(VECTOR_BYTES, 1 << (s.size - 1).bit_length()) for s in sites]
        if self.twin:
            self.twin.describe(sites)

    def feed(self, addresses: NDArray[np.int64], site: int) -> None:
        for start in range(0, len(addresses), TRACE_ENTRIES):
            part = addresses[start : start + TRACE_ENTRIES]
            self.m[self.m[k.TRACE] :][: len(part)] = part + (site << SITE_SHIFT)
            self.m[k.CURSOR] += 8 * len(part)
            self.flush()

    def flush(self) -> None:
        function = _drain().ctypes
        function(self.m.ctypes.data_as(function.argtypes[0]))

    def _site_table(self) -> NDArray[np.int64]:
        return self.m[self.m[k.SITES] :][: self._sites * k.SITE_FIELDS].reshape(-1, k.SITE_FIELDS)

    def _stats(self, place: int = k.STATS) -> NDArray[np.int64]:
        shape = (self._sites, k.TIERS, k.OPERANDS, k.STAT_FIELDS)
        return self.m[self.m[place] :][: math.prod(shape)].reshape(shape)

    @property
    def _classes(self) -> Sequence[int]:
        return (EIGHT, SIXTEEN, range(64))[int(self.m[k.TIER]) - 1]

    @property
    def share_of_sets(self) -> float:
        return len(self._classes) / 64

    @property
    def share_of_call(self) -> float:
        return float(self.m[k.MODELLED] / self.m[k.SEEN]) if self.m[k.SEEN] else 1.0

    def totals(self) -> NDArray[np.float64]:
        """By site, operand and field, scaled to all sets and the whole call."""
        kept = self._stats()[:, : self.m[k.TIER]].sum(axis=1)
        modelled, skipped = self._runs()
        scale = 1 + skipped / np.maximum(1, modelled)
        return np.asarray(kept / self.share_of_sets * scale[:, None, None])

    def _runs(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Of each site: those that were modelled, and those in pauses."""
        table = self._site_table()
        runs = self.counters[table[:, k.BLOCK]]
        skipped = table[:, k.SKIPPED] + self.m[k.IS_PAUSED] * runs
        return runs - skipped, skipped

    def strides(self) -> list[int | None]:
        """Each site's usual step, where it has one."""
        return [int(row[k.STRIDE]) if row[k.VOTES] > 2 else None for row in self._site_table()]

    def first_addresses(self) -> list[int]:
        return [int(address) for address in self._site_table()[:, k.FIRST]]

    def split_shares(self) -> list[float]:
        """For each site, the share of its accesses that straddle two cache lines.

        One that is wider than the CPU's vectors counts as the pieces that it becomes.
        """
        table = self._site_table()
        pieces = table[:, k.SAMPLED] * -(-table[:, k.SIZE] // VECTOR_BYTES)
        return [float(share) for share in table[:, k.SPLIT] / np.maximum(1, pieces)]

    def _by_class(self) -> NDArray[np.int64]:
        return self.m[self.m[k.BY_CLASS] :][: 64 * (k.MOST_LEVELS + 1)].reshape(-1, 64)

    def errors(self) -> dict[str, float]:
        """By level, the relative error to expect at 95%; empty if nothing was sampled."""
        if self.share_of_sets == 1 and self.share_of_call == 1:
            return {}
        levels = [*range(len(self.caches) - 1), k.MOST_LEVELS]
        return {one.name: self._error(n, one) for n, one in zip(levels, self.caches, strict=True)}

    def _error(self, level: int, cache: Cache) -> float:
        """From the spread between the sets, and from what scaling a part of the call can do."""
        counts, error = self._by_class()[level, list(self._classes)], 0.0
        if counts.any():
            spread = (
                counts.std(ddof=1)
                / counts.mean()
                * math.sqrt((1 - self.share_of_sets) / len(counts))
            )
            error = float(t_quantile(len(counts) - 1) * spread)
        if self.share_of_call == 1:
            return error
        # What the cache held at the start can add or spare a miss for each of its lines.
        held = cache.bytes / cache.line * self.share_of_sets
        from_the_start = min(1, held / max(1, int(counts.sum()))) * (1 - self.share_of_call)
        return error + max(self._drift(level), from_the_start)

    def _drift(self, level: int) -> float:
        """How far the misses would move if each site's pauses were scaled from its early runs."""
        field = k.TLB_MISSES if level == k.MOST_LEVELS else k.MISSES + level
        misses, early_misses = (
            self._stats(place)[:, 0, :, field].sum(axis=1) for place in (k.STATS, k.HALFWAY_STATS)
        )
        (modelled, skipped), early_runs = self._runs(), self._site_table()[:, k.HALFWAY_RUNS]
        rate = misses / np.maximum(1, modelled)
        early_rate = np.where(early_runs > 0, early_misses / np.maximum(1, early_runs), rate)
        return float(abs((early_rate - rate) @ skipped) / max(1, misses.sum() + rate @ skipped))
