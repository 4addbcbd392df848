"""The tilings that `fit.py` measures, and among which the model then chooses.

Each has its tile, its stages, and how many programs a multiprocessor of an H100 holds at once.
"""


def tiled(m, n, k, stages, resident, **more):
    tile = {"block_size_m": m, "block_size_n": n, "block_size_k": k}
    return tile | {"stages": stages, "resident": resident} | more


def half(*tile, **more):
    return tiled(*tile, group=16, persistent=0, swap=0, direct=0, warps=0) | more


def tf32x3(*tile, **more):
    return half(*tile, **{"ahead": 0, "warps": 4} | more)


def register(*values):
    names = ("bm", "bn", "bk", "tm", "tn", "ks", "stages", "resident")
    return dict(zip(names, values, strict=True))


TILINGS = {
    "triton_split_k float16": [
        half(128, 256, 64, 4, 1, persistent=1),
        half(256, 128, 64, 4, 1, persistent=1),
        half(128, 128, 64, 6, 1, persistent=1),
        half(128, 128, 64, 3, 2, persistent=1),
        half(128, 128, 32, 3, 2, persistent=1),
        half(64, 256, 64, 5, 1, persistent=1),
        half(64, 128, 128, 4, 1, persistent=1),
        half(128, 64, 128, 4, 1, persistent=1),
        half(128, 64, 64, 3, 2, persistent=1),
        half(128, 32, 64, 3, 3, persistent=1),
        half(128, 32, 32, 4, 4, persistent=1),
        half(128, 64, 32, 4, 3, persistent=1),
        half(64, 32, 32, 6, 5, persistent=1),
        half(64, 32, 128, 2, 4),
        half(64, 128, 32, 3, 4),
        half(64, 128, 64, 4, 2),
        half(64, 64, 128, 6, 1),
        half(64, 64, 64, 4, 3),
        half(64, 32, 128, 8, 1),
        half(16, 64, 256, 5, 1, swap=1),
        half(32, 64, 128, 8, 1, swap=1),
        half(16, 128, 128, 5, 1, swap=1),
        half(32, 128, 64, 5, 2, swap=1),
        half(16, 64, 128, 3, 3, swap=1),
        half(128, 128, 32, 3, 1, direct=1, warps=8),
        half(128, 64, 32, 2, 2, direct=1),
        half(128, 32, 32, 2, 2, direct=1),
        half(128, 32, 32, 4, 4, direct=1),
        half(128, 32, 64, 3, 3, direct=1, persistent=1),
        half(64, 32, 128, 2, 4, direct=1),
        half(64, 16, 128, 3, 4, direct=1, persistent=1),
        half(128, 64, 32, 3, 3, direct=1, persistent=1),
        half(64, 64, 64, 2, 2, direct=1),
        half(64, 16, 64, 2, 6, direct=1),
        half(32, 32, 128, 2, 2, direct=1),
        half(16, 32, 256, 4, 2, direct=1),
    ],
    "triton_split_k float32": [
        half(1, 16, 256, 4, 1, direct=1, warps=8),
        half(1, 32, 128, 4, 2, direct=1),
        half(1, 128, 32, 4, 2, direct=1),
        half(2, 32, 128, 4, 1, direct=1, warps=8),
        half(2, 16, 256, 3, 1, direct=1, warps=8),
        half(4, 16, 128, 3, 2, direct=1, warps=8),
        half(4, 32, 64, 4, 2, direct=1),
        half(64, 64, 16, 3, 2, direct=1),
        half(128, 16, 16, 2, 2, direct=1),
        half(128, 16, 16, 4, 4, persistent=1),
        half(32, 32, 32, 3, 2, direct=1),
    ],
    "triton_split_k float64": [
        half(64, 64, 16, 3, 2, direct=1),
        half(64, 64, 16, 4, 2),
        half(32, 32, 32, 3, 2, direct=1),
        half(16, 64, 32, 3, 2, direct=1),
        half(1, 32, 64, 4, 2, direct=1),
    ],
    "triton_split_k tf32": [
        half(128, 128, 32, 4, 1, persistent=1),
        half(128, 128, 32, 4, 1, persistent=1, swap=1),
        half(64, 64, 32, 4, 2),
        half(16, 64, 64, 4, 2, swap=1),
    ],
    "triton_tf32x3 float32": [
        tf32x3(128, 128, 32, 4, 1, swap=1, ahead=1, warps=8),
        tf32x3(64, 128, 32, 3, 2, swap=1, ahead=1, warps=8),
        tf32x3(64, 64, 32, 3, 3, swap=1, ahead=1),
        tf32x3(32, 128, 32, 3, 3, swap=1, ahead=1),
        tf32x3(64, 128, 32, 4, 2, swap=1, warps=8),
        tf32x3(64, 64, 32, 4, 3, swap=1),
        tf32x3(32, 128, 32, 3, 3, swap=1),
        tf32x3(32, 64, 32, 4, 4, swap=1),
        tf32x3(16, 64, 32, 4, 5, swap=1),
        tf32x3(128, 64, 32, 3, 2, ahead=1, persistent=1, warps=8),
        tf32x3(64, 64, 32, 3, 3, ahead=1, persistent=1),
        tf32x3(64, 32, 32, 3, 4, ahead=1, persistent=1),
        tf32x3(64, 16, 32, 4, 4, ahead=1, persistent=1),
        tf32x3(64, 64, 32, 4, 3),
        tf32x3(64, 32, 32, 4, 4),
        tf32x3(64, 16, 32, 4, 5),
        tf32x3(64, 128, 16, 3, 2, ahead=1, direct=1),
        tf32x3(64, 64, 32, 3, 2, ahead=1, direct=1, persistent=1),
        tf32x3(64, 32, 32, 3, 2, ahead=1, direct=1),
        tf32x3(128, 128, 16, 3, 1, swap=1, direct=1, warps=8),
    ],
    "triton_fp16x3 float32": [
        tiled(128, 128, 64, 3, 1),
        tiled(64, 128, 32, 4, 2),
        tiled(64, 64, 64, 3, 2),
    ],
    "triton_ozaki float64": [
        tiled(128, 128, 128, 3, 2, group=16, persistent=1),
        tiled(64, 128, 128, 3, 2, group=16, persistent=0),
    ],
    "triton_fp8 fp8": [
        half(128, 256, 128, 4, 1, persistent=1, promote=0),
        half(128, 128, 256, 3, 1, warps=8, promote=1),
        half(64, 128, 128, 4, 2, promote=1),
        half(64, 64, 256, 3, 2, promote=1),
        half(16, 64, 256, 4, 2, swap=1, promote=1),
    ],
    "cuda_register float32": [
        register(128, 256, 8, 16, 8, 1, 3, 1),
        register(128, 128, 8, 16, 8, 1, 4, 2),
        register(64, 128, 16, 8, 8, 1, 3, 3),
        register(64, 128, 16, 8, 8, 2, 3, 1),
        register(128, 64, 16, 8, 8, 1, 3, 3),
        register(64, 64, 16, 8, 8, 2, 4, 3),
        register(64, 64, 8, 8, 8, 1, 4, 7),
        register(32, 128, 8, 8, 8, 1, 4, 7),
        register(64, 32, 8, 8, 4, 1, 4, 10),
        register(32, 128, 16, 8, 8, 2, 4, 3),
        register(128, 32, 16, 8, 4, 1, 3, 4),
        register(64, 32, 32, 8, 4, 2, 3, 4),
        register(32, 64, 32, 4, 8, 4, 3, 2),
        register(32, 32, 32, 4, 4, 4, 3, 2),
        register(16, 32, 64, 4, 4, 4, 3, 5),
        register(16, 128, 16, 4, 8, 2, 4, 4),
        register(8, 32, 64, 2, 4, 8, 4, 3),
        register(4, 32, 64, 1, 4, 8, 4, 3),
        register(4, 128, 16, 1, 4, 1, 4, 5),
    ],
    "cuda_register float64": [
        register(64, 128, 8, 8, 8, 1, 3, 2),
        register(32, 32, 32, 4, 4, 4, 2, 2),
    ],
}
