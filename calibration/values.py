"""The numbers in a camera file, however they are spelt."""

from typing import Any

from depthmark.calibration.errors import InputError


def numbers(name: str, value: object) -> tuple[float, ...]:
    """The numbers in a list, a list of rows, or the {rows, cols, data} of ROS and OpenCV."""
    value = value.get("data") if isinstance(value, dict) else value
    if isinstance(value, list) and len(value) <= 14 and all(isinstance(row, list) for row in value):
        value = [number for row in value for number in row]
    if isinstance(value, list | tuple):
        found = tuple(number for number in map(scalar, value) if isinstance(number, float))
        if len(found) == len(value):
            return found
    raise InputError(f"{name} must be a list of numbers")


def scalar(value: Any) -> Any:
    """A float where `value` spells one, as YAML's 1e-05 does; else something short to refuse."""
    if isinstance(value, list | dict):
        return f"a {type(value).__name__}"
    try:
        return value if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        return value
