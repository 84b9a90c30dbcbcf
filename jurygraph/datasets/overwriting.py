"""Refusing, before anything is paid for, an output path that plainly holds somebody's work.

What can't be told from a file's content is left to `replacing`, which keeps a copy.
"""

import re
from collections.abc import Iterable
from pathlib import Path

from jurygraph.core.case import Case
from jurygraph.core.errors import InputError
from jurygraph.core.receipts import receipt_for
from jurygraph.datasets.results import LINE_KEYS, is_our_column
from jurygraph.datasets.tables import read_rows
from jurygraph.datasets.writing import PathLike

_HEAD = 1 << 20
# How each kind of file that we write begins, in this release and the earlier ones.
_BEGINNINGS = {
    "html": rb"<!doctype html>.*<div class=\"jurygraph\"",
    "xml": rb"<\?xml [^>]*>\s*<testsuites name=[^>]* time=\"0\">",
    "decision": rb"# [^\n]*\s+- \*\*Decision:\*\*|\{\s*\"question\":.*\"choice\":",
}
_NOT_OURS = "something that jurygraph didn't write"


def check_replaceable(path: PathLike, kind: str, cases: Iterable[Case] = ()) -> None:
    """`kind` is `csv`, `jsonl` or a key of `_BEGINNINGS`. `cases` are those about to be judged."""
    file = Path(path).expanduser()
    if not file.is_file() or receipt_for(file):
        return
    try:
        with file.open("rb") as opened:
            head = opened.read(_HEAD)
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror}. Choose another path.") from None
    if not head.strip():
        return
    if kind in _BEGINNINGS:
        work = None if re.match(_BEGINNINGS[kind], head, re.DOTALL) else _NOT_OURS
    else:
        work = _work_in_results(file, cases)
    if work:
        raise InputError(
            f"{path} holds {work}, which would be lost. Move or delete it, or choose another path."
        )


def _work_in_results(file: Path, cases: Iterable[Case]) -> str | None:
    labelled, rows = set(), 0
    try:
        for _, row in read_rows(file, is_header=lambda names: "decided_by" in names):
            rows += 1
            if not (isinstance(row.get("verdict"), dict) or row.keys() >= {"status", "decided_by"}):
                return _NOT_OURS
            own_keys = LINE_KEYS if "hashes" in row else ("verdict", "trial")
            for name in row:
                if not (is_our_column(name) or name in own_keys):
                    return f"the added column {name!r:.60}"
            if row.get("label") not in (None, ""):
                labelled.add(str(row.get("id")))
    except InputError:
        return _NOT_OURS
    if not rows:  # a single line of text reads as a header
        return _NOT_OURS
    if not labelled:
        return None
    # Not case by case, since cases may share an id. A label for a case that is gone proves nothing.
    has_label: dict[str, bool] = {}
    for number, case in enumerate(cases, 1):
        name = str(number) if case.id is None else case.id
        if name in labelled:
            has_label[name] = has_label.get(name, False) or case.label is not None
    return None if all(has_label.values()) else "labels that the cases don't have"
