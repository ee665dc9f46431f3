"""The one exception that means "the input is at fault, and the message says why"."""

from pydantic import ValidationError


class InputError(ValueError):
    """A file, option or argument cannot be used. The message names the cause."""


def describe_invalid(error: ValidationError) -> str:
    """Name each bad key of a settings file, with its value, on one line."""
    problems = []
    for problem in error.errors():
        key = ".".join(str(part) for part in problem["loc"])
        if problem["type"] == "extra_forbidden":
            problems.append(f"unknown key '{key}'")
        elif key:
            problems.append(f"{key} = {problem['input']!r}: {problem['msg']}")
        else:
            problems.append(problem["msg"])
    return "; ".join(problems)
