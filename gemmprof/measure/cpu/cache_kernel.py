"""The cache model's inner loop: set-associative, LRU, write-back and write-allocate.

All state is one array of int64, so that instrumented code can call `drain` with one pointer. The
array starts with the header below; `cache_model` lays out the rest.

Past a budget only some sets are simulated. Sets do not affect one another, so those that remain
behave exactly as in a full simulation, at every level and with no warming up. Past another,
only stretches of the call are, and each site is scaled by how often it ran outside them.
"""

from typing import Any

from numba import njit
from numba.extending import intrinsic

from ...compiler.instrument import SITE_SHIFT

(
    CURSOR,  # the address of the next free entry of the trace
    TRACE_ADDRESS,
    TRACE,  # from here on, capitals are places in the array
    KEPT,
    SITES,
    STATS,
    BY_CLASS,
    LEVELS,
    LINE_SHIFT,
    PAD_SHIFT,  # insert a line every 2**this bytes, as if rows were padded; 62 for never
    TIER,  # how many of the tiers of sets are still simulated
    SEEN,
    MODELLED,
    PAUSE_AFTER,
    STOP_AFTER,
    IS_PAUSED,
    IS_PAST_HALFWAY,  # to the first pause
    HALFWAY_STATS,
    SITE_COUNT,
    COUNTERS,  # of the blocks
    TWIN,  # the start of another model that gets the same trace; 0 for none
) = range(21)
TIER_LIMITS, TIER_MASKS, TIER_OF_CLASS = 24, 28, 32  # a line's class is its number modulo 64
RANGES = TIER_OF_CLASS + 64  # start and length of A, B and C
GEOMETRY = RANGES + 6  # for each level and then the TLB: place, sets and ways
TIERS, MOST_LEVELS, OPERANDS = 3, 4, 4
HEADER = GEOMETRY + 3 * (MOST_LEVELS + 1)
SIZE, STORE, PIECE, BLOCK, LAST, STRIDE, VOTES, FIRST, SAMPLED, SPLIT = range(10)
# The traces that a site began, those of them that were modelled, and its runs during pauses.
BEGAN, BEGAN_MODELLED, SKIPPED, HALFWAY_RUNS, SITE_FIELDS = range(10, 15)
# For each site, tier and operand: accesses, TLB misses, then misses and write-backs by level.
ACCESSES, TLB_MISSES, MISSES, WRITTEN = 0, 1, 2, 2 + MOST_LEVELS
STAT_FIELDS = 2 + 2 * MOST_LEVELS

ADDRESS = (1 << SITE_SHIFT) - 1
PAGE_SHIFT = 12
HIT = -1
# Strides and operands are read off the start of each full trace, and later of every 17th.
STRIDE_WINDOW, EVERY_WINDOW_UNTIL = 256, 1 << 22
# A pause ends, for so many accesses, when under 1 in 32 of some site's traces have been modelled.
STRETCH, RARELY, FEW_TRACES = 20_000_000, 32, 64

inline = njit(error_model="numpy", forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)


@inline
def set_of(m: Any, level: int, line: int) -> tuple[int, int]:
    sets, ways = m[GEOMETRY + 3 * level + 1], m[GEOMETRY + 3 * level + 2]
    index = line & (sets - 1) if sets & (sets - 1) == 0 else line % sets
    return m[GEOMETRY + 3 * level] + index * ways, ways


@inline
def touch(m: Any, level: int, line: int, dirty: int) -> int:
    """Move a line to the front of its set. Returns HIT, or the tag (line, dirty bit) evicted."""
    first, ways = set_of(m, level, line)
    moving = line << 1 | dirty
    if m[first] | 1 - dirty == moving | 1:  # already first, and dirty if it must be
        return HIT
    for way in range(first, first + ways):
        moving, m[way] = m[way], moving
        if moving >> 1 == line:
            m[first] |= moving & 1
            return HIT
    return int(moving)


@inline
def write_back(m: Any, level: int, line: int, stats: int) -> None:
    """A dirty line goes outward to the first level that holds it, or to memory."""
    for outer in range(level + 1, m[LEVELS] + 1):
        m[stats + WRITTEN + outer - 1] += 1
        if outer < m[LEVELS]:
            first, ways = set_of(m, outer, line)
            for way in range(first, first + ways):
                if m[way] >> 1 == line:
                    m[way] |= 1
                    return


@inline
def stats_of(m: Any, site: int, tier: int, address: int) -> int:
    operand = OPERANDS - 1
    for n in range(OPERANDS - 1):
        if 0 <= address - m[RANGES + 2 * n] < m[RANGES + 2 * n + 1]:
            operand = n
    return int(m[STATS] + ((site * TIERS + tier) * OPERANDS + operand) * STAT_FIELDS)


@inline
def vote_on_strides(m: Any, count: int) -> None:
    """Boyer and Moore's majority vote on each site's step from one access to the next.

    A jump back to the top of the next column counts as one more step of the same length.
    """
    window = range(m[TRACE], m[TRACE] + min(count, STRIDE_WINDOW))
    for at in window:
        address, site = m[at] & ADDRESS, m[SITES] + (m[at] >> SITE_SHIFT) * SITE_FIELDS
        if m[site + LAST] and address:
            step = abs(address - m[site + LAST])
            if m[site + VOTES] == 0 or 0 < step - m[site + STRIDE] < step >> 4:
                m[site + STRIDE] = step
            m[site + VOTES] += 1 if abs(m[site + STRIDE] - step) <= step >> 4 else -1
        m[site + FIRST] = m[site + FIRST] or address
        m[site + SAMPLED] += 1
        if address & (m[site + PIECE] - 1):  # else lines end between its pieces
            m[site + SPLIT] += ((address & 63) + m[site + SIZE] - 1) >> 6
        m[site + LAST] = address
        m[stats_of(m, m[at] >> SITE_SHIFT, 0, address) + ACCESSES] += address != 0
    for at in window:
        m[m[SITES] + (m[at] >> SITE_SHIFT) * SITE_FIELDS + LAST] = 0


@inline
def model_lines(m: Any, count: int, mask: int) -> None:
    shift, pad, trace, kept = m[LINE_SHIFT], m[PAD_SHIFT], m[TRACE], m[KEPT]
    sites, end = m[SITES], kept
    if pad < SITE_SHIFT:
        for at in range(trace, trace + count):
            m[at] += (m[at] & ADDRESS) >> pad << shift
    # Without branches, keep the first and last byte of each access if they are in simulated lines.
    for at in range(trace, trace + count):
        first = m[at]
        last = first + m[sites + (first >> SITE_SHIFT) * SITE_FIELDS + SIZE] - 1
        m[end] = first
        end += mask >> (first >> shift & 63) & 1
        m[end] = last
        end += mask >> (last >> shift & 63) & (first >> shift != last >> shift)
    for at in range(kept, end):
        address, site = m[at] & ADDRESS, m[at] >> SITE_SHIFT
        line = address >> shift
        evicted = touch(m, 0, line, m[sites + site * SITE_FIELDS + STORE]) if line else HIT
        if evicted == HIT:
            continue
        stats, level = stats_of(m, site, m[TIER_OF_CLASS + (line & 63)], address), 0
        while evicted != HIT:
            m[stats + MISSES + level] += 1
            m[m[BY_CLASS] + 64 * level + (line & 63)] += 1
            if evicted & 1:
                write_back(m, level, evicted >> 1, stats)
            level += 1
            evicted = touch(m, level, line, 0) if level < m[LEVELS] else HIT


@inline
def model_pages(m: Any, count: int, mask: int) -> None:
    trace, kept = m[TRACE], m[KEPT]
    end = kept
    for at in range(trace, trace + count):
        entry = m[at]
        m[end] = entry
        end += mask >> (entry >> PAGE_SHIFT & 63) & 1
    for at in range(kept, end):
        page = (m[at] & ADDRESS) >> PAGE_SHIFT
        if page and touch(m, MOST_LEVELS, page, 0) != HIT:
            tier = m[TIER_OF_CLASS + (page & 63)]
            m[m[BY_CLASS] + 64 * MOST_LEVELS + (page & 63)] += 1
            m[stats_of(m, m[at] >> SITE_SHIFT, tier, m[at] & ADDRESS) + TLB_MISSES] += 1


@inline
def is_skipped(m: Any) -> bool:
    """Whether this trace falls in a pause. A kernel's later phases each end one."""
    site = m[SITES] + (m[m[TRACE]] >> SITE_SHIFT) * SITE_FIELDS
    m[site + BEGAN] += 1
    if m[IS_PAUSED] and m[site + BEGAN] > RARELY * m[site + BEGAN_MODELLED] + FEW_TRACES:
        m[PAUSE_AFTER] = min(m[MODELLED] + STRETCH, m[STOP_AFTER])
    is_paused = int(m[MODELLED] >= m[PAUSE_AFTER])
    if is_paused != m[IS_PAUSED]:
        for one in range(m[SITES], m[SITES] + m[SITE_COUNT] * SITE_FIELDS, SITE_FIELDS):
            m[one + SKIPPED] += (m[IS_PAUSED] - is_paused) * m[m[COUNTERS] + m[one + BLOCK]]
        m[IS_PAUSED] = is_paused
    m[site + BEGAN_MODELLED] += 1 - is_paused
    return is_paused == 1


@njit(inline="always")  # or all that it calls would be optimised once more
def model_trace(m: Any, count: int) -> None:
    m[SEEN] += count
    if count == 0 or is_skipped(m):
        return
    if m[TIER] > 1 and m[MODELLED] >= m[TIER_LIMITS + m[TIER] - 1]:
        m[TIER] -= 1
    if not m[IS_PAST_HALFWAY] and 2 * m[MODELLED] >= m[PAUSE_AFTER]:
        m[IS_PAST_HALFWAY] = 1
        for n in range(m[SITE_COUNT] * TIERS * OPERANDS * STAT_FIELDS):
            m[m[HALFWAY_STATS] + n] = m[m[STATS] + n]
        for site in range(m[SITES], m[SITES] + m[SITE_COUNT] * SITE_FIELDS, SITE_FIELDS):
            m[site + HALFWAY_RUNS] = m[m[COUNTERS] + m[site + BLOCK]]
    m[MODELLED] += count
    if m[MODELLED] < EVERY_WINDOW_UNTIL or m[MODELLED] // count % 17 == 0:
        vote_on_strides(m, count)
    if m[PAD_SHIFT] >= SITE_SHIFT:
        model_pages(m, count, m[TIER_MASKS + m[TIER] - 1])
    model_lines(m, count, m[TIER_MASKS + m[TIER] - 1])


@intrinsic
def moved(typing: Any, m: Any, places: Any) -> Any:
    return m(m, places), lambda _, builder, __, args: builder.gep(args[0], [args[1]])


def drain(m: Any) -> None:
    count = (m[CURSOR] - m[TRACE_ADDRESS]) >> 3
    m[CURSOR] = m[TRACE_ADDRESS]
    while True:
        model_trace(m, count)
        if m[TWIN] == 0:
            return
        trace, is_paused = moved(m, m[TRACE]), m[IS_PAUSED]  # the twin pauses with it
        m = moved(m, m[TWIN])
        copy = moved(m, m[TRACE])
        for at in range(min(count, 1) if is_paused else count):
            copy[at] = trace[at]
