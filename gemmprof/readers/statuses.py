"""The words in which tables say that a row is right, wrong or was never timed."""

import re
from collections.abc import Callable
from typing import NamedTuple

from .numbers import ABSENT
from .titles import words

TRUTHS = {
    **dict.fromkeys(("true", "yes", "on", "y", "enabled", "wahr", "vrai", "1", "1.0"), True),
    **dict.fromkeys(("false", "no", "off", "n", "disabled", "falsch", "faux", "0", "0.0"), False),
}
# In order: "compilation failed" is a crash, and "not verified" is no verdict.
_PHRASES = (
    (r"^(?:not (?:verified|checked|tested)|unverified|unchecked|reference|ref|baseline)$", "ok"),
    (r"^(?:no|0) (?:errors?|mismatch\w*)$", "ok"),
    (r"^(?:pass(?:ed)?|correct|verified|valid|match(?:e[sd])?)\b(?!.*\b(?:fail|false))", "passed"),
    (
        r"^(?:ok|okay|success\w*|succeeded|done|completed?|finished|good|measured)\b(?!.*\bfail)",
        "ok",
    ),
    (r"^invalid$", "invalid"),
    (r"^planned$", "planned"),
    (r"\btime ?out|\btimed out", "timeout"),
    (r"^(?:cuda|hip|cl) ?error\b|\binvalid configuration argument|\btoo many resources", "crashed"),
    (r"\billegal (?:memory|address|instruction)|\bmisaligned address|\bno kernel image", "crashed"),
    (r"\bskip|\bunsupported|\bnot (?:supported|run)|\binvalid (?:problem|config)", "skipped"),
    (r"\bcrash|\boom\b|\bout of|\bsegfault|\bexception|\bkilled", "crashed"),
    (r"\bcancell?ed|\baborted|\bpreempted|\bnode fail", "crashed"),
    (r"\b(?:compil|build|launch)\w* fail|\bfailed to\b", "crashed"),
    (r"\bfail|\bwrong|\bincorrect|\bmismatch|\bbad\b|\bdiffers?\b|^(?:nok|ko|ng)$", "wrong"),
    (r"\b(?:not|no) (?:ok|correct|pass|match|equal|close|valid)|\binvalid", "wrong"),
    (r"\berr(?:or)?s?\b", "crashed"),
)
_PATTERNS = [(re.compile(pattern), status) for pattern, status in _PHRASES]
_MARKS = dict.fromkeys("✓✔✅", "passed") | dict.fromkeys("✗✘❌", "wrong")
_VERDICT_TITLE = re.compile(
    r"correct\w*|valid\w*|verif\w*|check(?:s|ed)?|ok|pass(?:ed|es)?|result|allclose|match\w*|"
    r"success\w*|status|verdict|disposition|outcome|accura\w*"
)
# These are verdicts only at the end of a title: `equal_nan` and `tol` are settings.
_VERDICT_ENDING = re.compile(
    r"(?:.* )?(?:(?:is)?close|equals?|identical|agrees?|sane|sanity|work(?:s|ed)|"
    r"(?:within|in|under) ?(?:[ar]?tol|tolerance|eps|epsilon|threshold))"
)
# A cell that is one of these tells of a failure under any title.
_PLAIN_FAILURE = re.compile(
    r"(?:node )?fail(?:ed|ure)?|crash(?:ed)?|oom|out of memory|timed? ?out|segfault|killed|"
    r"cancell?ed|aborted|incorrect|mismatch|wrong|error"
)
_SWITCH_WORD = re.compile(
    r"use[sd]?|with|enabled?|skip|allow|trans\w*|t[ab]|[ab]|bias|fused?|cold|warm\w*|pin\w*|fast\w*|"
    r"parallel|simd|avx\w*|unroll\w*|prefetch\w*|pack\w*|pad\w*|swizzl\w*|async|persistent|\w*major"
)
_FAULT_TITLE = re.compile(r"fail(?:ed|s|ures?)?|wrong|incorrect|mismatch(?:es|ed)?|invalid|nans?")
_SETTING_WORDS = {"limit", "threshold", "allowed", "tol", "tolerance", "on", "equal", "check"}
# These match the words of a title, joined. A flag's kind is the status that it stands for.
_FLAG_TITLES = {
    "timeout": re.compile(r"(?:is|has|did)?time(?:d?out|outs)"),
    "crashed": re.compile(r"(?:is|has|did)?(?:crash(?:ed|es)?|oom|outofmemory|killed|aborted)"),
    "skipped": re.compile(r"(?:is|was)?skipped"),
}
_CODE_TITLE = re.compile(r"(?:exit|return|ret|err|error)(?:code|status|val|value)|exit|errno")
_COUNT_TITLE = re.compile(r"(?:n|num)?errors|err(?:or)?s?count")
_MESSAGE_TITLE = re.compile(
    r"(?:has|is|last|cuda|runtime|compile|build|launch)?(?:err|errors?|exception|exc|traceback|"
    r"fail|failure)(?:message|msg|text|string|str|reason|type|name|info|details?|occurred)?"
)
_NOTE_TITLE = re.compile(r"(?:note|comment|remark|message|msg|reason|detail|info|log|stderr)s?")
_DEVIATION_WORD = re.compile(r"(?:max|mean|abs|rel)*(?:err|errors?|diff)|residual|rmse|checksum")
_NUMBER = re.compile(r"[+-]?\d[\d.,]{0,40}(?:e[+-]?\d{1,4})?%?", re.IGNORECASE)
_WHOLE = re.compile(r"-?\d+(?:\.0)?")
_SHARE = re.compile(r"(\d{1,12}) ?(?:/|of) ?(\d{1,12})")  # of the tests
_ANSWER = re.compile(r"([A-Za-z]{2,5}) ?[(,:;]")  # before its explanation
_NOT_FINITE = re.compile(r"[+-]?(?:nan(?:\(ind\))?|inf(?:inity)?)", re.IGNORECASE)
_NO_ERROR = re.compile(r"(?:cuda |cublas status |cl |hip )?success|no errors?|nil|ok|pass(?:ed)?|")
_WRONG_RESULT = re.compile(r"mismatch|incorrect|wrong|not close|(?:verif|valid|check)\w* fail")
_FAILURE_IN_PROSE = re.compile(
    r"\b(?:oom|out of (?:memory|resources)|seg\w* ?fault|crash\w*|killed|aborted|timed? ?out|"
    r"fail(?:ed|s|ure)?|wrong|incorrect|mismatch\w*|exception|illegal|skipped|"
    r"(?:cuda|runtime|value|memory|assertion|launch|compil\w+) ?error)\b|^error\b(?! \d)"
)
_DENIAL = re.compile(r"\b(?:no|not|never|without|fix\w*|avoid\w*|0 mismatch\w*)\b")


class Outcome(NamedTuple):
    status: str = "ok"
    passed: bool | None = None


def _meaning(text: str) -> str | None:
    phrase = " ".join(words(text))
    said = (status for pattern, status in _PATTERNS if pattern.search(phrase))
    return _MARKS.get(text[:1]) or next(said, None)


def status_in(text: str) -> str | None:
    """The status that a word in place of a time stands for."""
    meaning = "timeout" if text.startswith(">") else _meaning(text)
    return None if meaning in ("ok", "passed") else "crashed" if meaning == "wrong" else meaning


def outcome_of(text: str, kind: str) -> Outcome | None:
    """What a cell says, in a column of that kind. None if it is unclear."""
    if kind == "deviation" and _NOT_FINITE.fullmatch(text):
        return Outcome("wrong", False)
    if text.lower() in ABSENT:
        return Outcome()
    if kind in _FLAG_TITLES:
        return Outcome(kind if _truth(text) else "ok")
    return _READERS[kind](text) if kind in _READERS else _verdict_in(text, kind)


def _truth(text: str) -> bool | None:
    """Any number but 0 is true."""
    if _NUMBER.fullmatch(text):
        return bool(re.search("[1-9]", text.lower().partition("e")[0]))
    return TRUTHS.get(text.lower())


def _failure(phrase: str) -> Outcome:
    if re.search(r"\btimed? ?out", phrase):
        return Outcome("timeout")
    if re.match(r"skip|unsupported|not supported", phrase):
        return Outcome("skipped")
    return Outcome("wrong", False) if _WRONG_RESULT.search(phrase) else Outcome("crashed")


def _in_code(text: str) -> Outcome:
    phrase = " ".join(words(text))
    is_fine = _NO_ERROR.fullmatch(phrase) or (" " not in phrase and _meaning(phrase) == "ok")
    return Outcome() if is_fine or _truth(text) is False else _failure(phrase)


def _in_message(text: str) -> Outcome:
    """A fraction there is the size of an error, and a whole number is a code."""
    is_fraction = _NUMBER.fullmatch(text) and not _WHOLE.fullmatch(text)
    return Outcome() if is_fraction else _in_code(text)


def _in_deviation(text: str) -> Outcome | None:
    is_figure = _NUMBER.match(text.lstrip("<~ "))
    return Outcome() if is_figure else _verdict_in(text, "status")


def _in_note(text: str) -> Outcome | None:
    phrase = " ".join(words(text))
    if not (found := _FAILURE_IN_PROSE.search(phrase)):
        return Outcome()
    return None if _DENIAL.search(phrase[: found.end()]) else _failure(phrase)


_READERS: dict[str, Callable[[str], Outcome | None]] = {
    "code": _in_code,
    "message": _in_message,
    "deviation": _in_deviation,
    "note": _in_note,
}
KEPT_KINDS = ("deviation", "note")  # such a column says more than whether a row failed


def _verdict_in(text: str, kind: str) -> Outcome | None:
    if share := _SHARE.fullmatch(text):
        text = str(int(share[1]) == int(share[2]) if kind != "fault" else int(share[1]) > 0)
    elif (answer := _ANSWER.match(text)) and answer[1].lower() in TRUTHS:
        text = answer[1]
    truth = TRUTHS.get(text.lower()) if kind == "status" else _truth(text)
    if kind == "status" and truth is None and _WHOLE.fullmatch(text) and text != "200":
        return Outcome("crashed")  # an exit code
    if kind == "verdict" and truth and not (text.lower() in TRUTHS or text.isdigit()):
        return None
    if truth is not None:
        if kind == "status" and text[0].isdigit():  # 0 is success as an exit code, but not as truth
            return None
        is_right = not truth if kind == "fault" else truth
        return Outcome("ok", True) if is_right else Outcome("wrong", False)
    meaning = _meaning(text)
    if meaning == "passed" or (meaning == "ok" and kind == "verdict" and text.lower() == "ok"):
        return Outcome("ok", True)
    return Outcome(meaning, False if meaning == "wrong" else None) if meaning else None


def is_about_failure(title: str) -> bool:
    """Even a column of many different numbers may then hold a failure."""
    said = words(title)
    is_named = any(_FAULT_TITLE.fullmatch(one) or _DEVIATION_WORD.fullmatch(one) for one in said)
    return is_named or bool(_CODE_TITLE.fullmatch("".join(said)))


def kind_of_column(title: str, cells: set[str]) -> str | None:
    """How a column tells failed rows from the others; None if it does not."""
    said, filled = words(title), [cell for cell in cells if cell.lower() not in ABSENT]
    joined = "".join(said)
    numbers = [cell for cell in filled if _NUMBER.fullmatch(cell)]
    are_whole = all(map(_WHOLE.fullmatch, numbers))
    if _CODE_TITLE.fullmatch(joined) or (joined in ("rc", "ret", "signal") and "0" in cells):
        return "code" if are_whole else None
    for status, flag_title in _FLAG_TITLES.items():
        if filled and flag_title.fullmatch(joined):
            is_limit = joined == "timeout" and numbers and {*numbers} not in ({"0"}, {"0", "1"})
            return None if is_limit or None in map(_truth, filled) else status
    if _COUNT_TITLE.fullmatch(joined) and filled and numbers == filled and are_whole:
        return "fault"
    if _MESSAGE_TITLE.fullmatch(joined) and not joined.startswith("fail"):
        has_nan = any(map(_NOT_FINITE.fullmatch, cells))
        if len(numbers) < len(filled) and not (has_nan and numbers):
            return "message"
        if are_whole and not has_nan and any(map(_truth, numbers)):
            return "message"
    if any(map(_FAULT_TITLE.fullmatch, said)) and not _SETTING_WORDS.intersection(said):
        if filled and all(outcome_of(cell, "fault") for cell in filled):
            return "fault"
        return "message" if filled and _MESSAGE_TITLE.fullmatch(joined) else None
    if _NOTE_TITLE.fullmatch(joined):
        return "note" if any(_in_note(cell) != Outcome() for cell in filled) else None
    if any(map(_DEVIATION_WORD.fullmatch, said)) and not {"std", "standard"}.intersection(said):
        others = cells.difference(numbers)
        if any(outcome_of(cell, "deviation") not in (Outcome(), None) for cell in others):
            return "deviation"
    return _kind_of_verdicts(said, filled) if 0 < len(filled) <= 10_000 else None


def may_be_verdicts(title: str, cells: set[str]) -> bool:
    """It says true or false in words, and its title is neither a known verdict nor a switch."""
    truths = {None if cell[0].isdigit() else TRUTHS.get(cell.lower()) for cell in cells}
    is_switch = any(map(_SWITCH_WORD.fullmatch, words(title))) or "off" in map(str.lower, cells)
    return False in truths and None not in truths and not is_switch


def subject_of(title: str) -> set[str]:
    """The words of a verdict's title that may say whose it is."""
    plain = _VERDICT_TITLE, _VERDICT_ENDING, _FAULT_TITLE, _DEVIATION_WORD
    said = {word for word in words(title) if not any(one.fullmatch(word) for one in plain)}
    return said - {"is", "results", "output", "within", "tol", "tolerance"}


def _kind_of_verdicts(said: list[str], filled: list[str]) -> str | None:
    worded = [cell for cell in filled if cell.lower() not in TRUTHS and not cell[0].isdigit()]
    if _VERDICT_ENDING.fullmatch(" ".join(said)):
        said = [*said, "ok"]
    if any(map(_VERDICT_TITLE.fullmatch, said)):
        are_truths = all(cell.lower() in TRUTHS for cell in filled)
        is_switch = {"bounds", "skip", "enable", "use", "two", "single", "multi"} & set(said)
        is_figure = all(cell[0].isdigit() for cell in filled) and (
            not _VERDICT_TITLE.fullmatch(said[-1]) or said[-1].startswith("accura")
        )
        if (are_truths and not is_switch and not is_figure) or any(map(_meaning, worded)):
            return "verdict"
        if all(_SHARE.fullmatch(cell) or _ANSWER.match(cell) for cell in filled):
            return "verdict"
    are_verdicts = all(re.fullmatch(r"(?i)ok|pass(ed)?|fail(ed)?", cell) for cell in filled)
    if are_verdicts:
        return "verdict"
    phrases = [" ".join(words(cell)) for cell in worded]
    has_failure = any(map(_PLAIN_FAILURE.fullmatch, phrases))
    is_state = said[-1:] == ["state"] and "ok" in map(_meaning, worded)
    is_policy = {"on", "if", "when", "policy", "mode"}.intersection(said)
    return "status" if (has_failure or is_state) and not is_policy else None
