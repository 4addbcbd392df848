"""A problem as other people's files describe it: names of formats and operations, and shapes."""

import re

from ..core.problem import FORMATS, OPS
from ..core.run import Run
from .titles import words

NO_SPEED = ", so such rows have a time but no speed."
_SPELLINGS = {
    "float32": "fp32 f32 float single sp s 32 sgemm floatt",
    "float64": "fp64 f64 double dp d 64 dgemm",
    "float16": "fp16 f16 half h hgemm halft",
    "bfloat16": "bf16 bfloat bfloat16t nvbfloat16",
    "tf32": "tfloat32 tensorfloat32",
    "fp8": "f8 float8 e4m3 fe4m3 fp8e4m3 float8e4m3 float8e4m3fn",
    "int8-int32": "s8 i8 int8int32",
}
_DTYPE_OF = {word: name for name, text in _SPELLINGS.items() for word in text.split()}
_PRODUCT = re.compile(
    r"gemm|gemv|mul(?!ti)|multipl|(?<![a-z])(?:b?mm|dot|mma|linear)(?![a-z])|addb?mm"
)
_OTHER_WORK = re.compile(
    r"softmax|(?:layer|rms|batch)norm|[rg]elu|memcpy|memset|h2d|d2h|htod|dtoh|fft|histogram|s?axpy"
)
_FUSING = {"bias", "fused", "fma", "epilogue", "residual", "accumulate"}
_SHAPE = re.compile(r"[(\[]?\s*\d{1,12}(?:\s*[x\u00d7*,]\s*\d{1,12}){1,2}\s*[)\]]?", re.I)


def dtype_named(text: str) -> str | None:
    """gemmprof's name for a number format, from such as fp16, torch.half or <class 'float32'>."""
    if text.lower() in FORMATS:
        return text.lower()
    last = re.split(r"[.:]", text.lower().rstrip("'>])"))[-1].rpartition("'")[2]
    plain = re.sub(r"[^a-z0-9]", "", last)
    return plain if plain in FORMATS else _DTYPE_OF.get(plain)


def dtype_within(name: str) -> str | None:
    """The one number format that a name mentions, as in `matmul-fp16` or `BM_Gemm<double>`."""
    found = {
        dtype_named(word)
        for word in words(name)
        if word != "single" and (len(word) > 2 or word == "f8") and not word.startswith("int")
    }
    found.discard(None)
    return found.pop() if len(found) == 1 else None


def op_named(text: str) -> str | None:
    if text.lower() in OPS:
        return text.lower()
    return "add" if names_an_addition(text) else "matmul" if names_a_product(text) else None


def names_a_product(name: str) -> bool:
    return bool(_PRODUCT.search(" ".join(words(name))))


def names_an_addition(name: str) -> bool:
    """`numba_add` is one. `matmul_bias_add` and `fused_add` are products that also add."""
    found = set(words(name))
    return "add" in found and not found & _FUSING and not names_a_product(name)


def op_in_name(name: str) -> str:
    """For a row that gives no operation. `h2d_pinned` is none of gemmprof's, but a copy."""
    found = words(name)
    is_other = found and _OTHER_WORK.fullmatch(found[0])
    if is_other and not _FUSING.intersection(found) and not names_a_product(name):
        return found[0]
    return "add" if names_an_addition(name) else "matmul"


def sizes_in(text: str, order: str = "") -> dict[str, int] | None:
    """The sizes of 64x32x16, by default M by N by K, or of a matrix such as (64, 64) or 64²."""
    if power := re.fullmatch(r"(\d{1,12})(?:[²³]|\^[23])", text):
        return dict.fromkeys("MNK" if text[-1] in "3³" else "MN", int(power[1]))
    if not _SHAPE.fullmatch(text):
        return None
    sizes = [int(size) for size in re.findall(r"\d+", text)]
    return dict(zip(order if len(order) == len(sizes) else "MNK", sizes, strict=False))


def without_product(run: Run, reason: str) -> None:
    """For a row that gemmprof has no problem for, and that --N must not give one."""
    run.problem = run.flops = run.least_bytes = None
    run.warn("missing", reason + NO_SPEED)


def has_no_product(run: Run) -> bool:
    return any(text.endswith(NO_SPEED) for text in run.warnings)
