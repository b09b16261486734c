"""`labels.jsonl`: a JSON object for each labelled face."""

import json
import re
from collections.abc import Iterator
from enum import StrEnum
from typing import Any, TypeVar

from depthmark.calibration import InputError
from depthmark.tools.axes import Axes
from depthmark.tools.labels.entry import Entry, Review, Verdict
from depthmark.tools.labels.names import landmark_name

EXAMPLE = '{"file": "a.png", "landmarks": {"pronasale": {"uv": [320, 240]}}}'
_MISSING = (None, [None, None], [None, None, None])
_SPACE = re.compile(r"\s*")
Word = TypeVar("Word", bound=StrEnum)


def parse_json_lines(text: str, source: str) -> Iterator[Entry]:
    return (parse_object(each, where) for each, where in split_objects(text, source))


def split_objects(text: str, source: str) -> Iterator[tuple[str, str]]:
    """The text of each object, and where it is. Formatters spread them over several lines."""
    decoder = json.JSONDecoder(object_pairs_hook=without_repeats)
    line, start, end = 1, 0, 0
    while True:
        previous, start = start, _SPACE.match(text, end).end()  # type: ignore[union-attr]
        if start == len(text):
            return
        line += text.count("\n", previous, start)
        try:
            value, end = decoder.raw_decode(text, start)
            objects = [*map(json.dumps, value)] if isinstance(value, list) else [text[start:end]]
        except json.JSONDecodeError as error:
            raise InputError(f"{source}, line {error.lineno}: not JSON: {error.msg}") from None
        except RecursionError:
            raise InputError(f"{source}, line {line}: nested too deeply") from None
        except (InputError, ValueError) as error:
            raise InputError(f"{source}, line {line}: {error}") from None
        yield from ((each, f"{source}, line {line}") for each in objects)


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A JSON object. By default, the last of two equal keys would win in silence."""
    members: dict[str, Any] = {}
    for key, value in pairs:
        if (first := members.setdefault(key, value)) is not value and first != value:
            raise InputError(f"{key!r:.40} is given twice")
    return members


def parse_object(text: str, where: str) -> Entry:
    # Numbers stay as they were written, which suits a subject as well as a coordinate.
    item = json.loads(text, parse_int=str, parse_float=str, parse_constant=_constant)
    try:
        return _entry(item, where)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def _constant(word: str) -> str | None:
    return None if word == "NaN" else word  # NaN is how pandas and numpy say "missing"


def _entry(item: Any, where: str) -> Entry:
    match item:
        case {"file": str(file), "landmarks": dict(landmarks)} if file.strip():
            pass
        case {"file": str(file), "review": str()} if file.strip() and "landmarks" not in item:
            landmarks = {}
        case _:
            raise InputError(f"expected a file and its landmarks, as in {EXAMPLE}")
    if not isinstance(item.get("subject"), str | None):
        raise InputError("the subject must be text or a number")
    subject, frame, face = (str(item.get(k) or "").strip() for k in ("subject", "frame", "face"))
    entry = Entry(where, file.strip(), subject, frame, face)
    entry.verdict, entry.axes = _word(item, "review", Verdict), _word(item, "axes", Axes)
    entry.copied_from = str(item.get("copied_from") or "")
    for name, label in landmarks.items():
        _add_label(entry, name, label)
    return entry


def _word(item: dict[str, Any], key: str, words: type[Word]) -> Word | None:
    try:
        return words(str(item[key]).strip().lower()) if item.get(key) else None
    except ValueError:
        raise InputError(f"{key} is {item[key]!r:.40}, and not {' or '.join(words)}") from None


def _add_label(entry: Entry, written: str, label: Any) -> None:
    name = landmark_name(written)
    if isinstance(label, dict):
        if review := _word(label, "review", Review):
            entry.reviews[name] = review
        label = {key: value for key, value in label.items() if value not in _MISSING} or None
    match label:
        case {"xyz": [str(), str(), str()] as xyz, "uv": [str(), str()] as uv}:
            entry.add(name, _numbers(written, xyz), _numbers(written, uv))
        case {"xyz": [str(), str(), str()] as xyz} if "uv" not in label:
            entry.add(name, _numbers(written, xyz))
        case {"uv": [str(), str()] as uv} if "xyz" not in label:
            entry.add(name, _numbers(written, uv))
        case dict() if review == Review.HIDDEN:
            pass
        case None:  # left unlabelled
            pass
        case _:
            raise InputError(
                f'{written!r:.40} must be {{"xyz": [x, y, z]}} or {{"uv": [u, v]}}, in numbers'
            )


def _numbers(name: str, values: list[str]) -> list[float]:
    try:
        return [float(value) for value in values]
    except ValueError:
        raise InputError(
            f"{name!r:.40} has a coordinate that is not a number: {values!r:.80}"
        ) from None
