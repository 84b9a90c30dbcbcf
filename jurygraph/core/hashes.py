"""What a result was about, in short: enough to pair two runs, and to notice a changed output.

Results files and label files hold these hashes, so what goes into them is frozen.
"""

from pathlib import PurePath

from jurygraph.core.values import Json, Value, digest


class Hashes(Value):
    """`input`, `context` and `reference` are as the data set gave them, and None if it didn't.

    `rubric` is of whatever else of the data set's the case is judged by.
    `case` is of what a person is shown to label. It is None while a task has given no output.
    """

    has_id: bool
    input: str | None = None
    context: str | None = None
    reference: str | None = None
    rubric: str | None = None
    case: str | None = None


def hashes_of(given: Json, judged: Json | None, rubric: Json | None = None) -> Hashes:
    """Of a case's fields, with its pictures by key, before and after a task has answered it."""
    return Hashes(
        has_id=given["id"] is not None,
        input=_short(_asked(given)),
        context=_short(given["context"]),
        reference=_short(given["reference"]),
        rubric=_short(rubric),
        case=_short(_shown(judged, given)) if judged else None,
    )


def _asked(case: Json) -> list[str]:
    """The user's words and pictures. The system prompt and earlier replies are the app's."""
    messages = case.get("messages", ())
    words = [each["content"] for each in messages if each["role"] == "user"]
    if case["input"] and case["input"] not in words:
        words.append(case["input"])
    made = {key for each in messages if each["role"] != "user" for key in each.get("images", ())}
    return words + [key for key in case.get("images", ()) if key not in made]


def _shown(case: Json, given: Json) -> list[object]:
    """Without the ids of tool calls and the workspace's place, which differ from run to run.
    Metadata counts only if a task gave it: a new column to slice by mustn't void the labels."""
    made = {key: value for key, value in case["metadata"].items() if key not in given["metadata"]}
    said = [
        (
            each["role"],
            each["content"],
            each.get("images"),
            [(call["name"], call["args"]) for call in each.get("tool_calls", ())],
        )
        for each in case.get("messages", ())
    ]
    texts = [case[name] for name in ("output", "input", "context", "reference")]
    return [texts, said, made, case.get("images", []), PurePath(case["workspace"] or "").name]


def _short(value: object) -> str | None:
    # It starts with a letter, or a spreadsheet would turn some into numbers.
    return f"h{digest(value)[:16]}" if value else None
