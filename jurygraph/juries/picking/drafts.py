"""From the drafts and the fields that they share, to one case for each."""

import os
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, TypedDict, TypeVar

from pydantic import BaseModel

from jurygraph.core.case import Case, check_size, images_in, implied_in
from jurygraph.core.errors import InputError, unknown
from jurygraph.core.message_forms import is_message
from jurygraph.core.values import Json
from jurygraph.datasets.cases import as_case

MAX_DRAFTS = 100

Draft = TypeVar("Draft")


class SharedFields(TypedDict, total=False):
    """The fields of a `Case` that all drafts may share."""

    id: str | int | None
    input: Any
    context: Any
    reference: Any
    references: Sequence[str] | None
    messages: Sequence[Any] | None
    images: Any
    metadata: Mapping[str, Any] | None
    workspace: str | os.PathLike[str] | None


def list_drafts(drafts: Iterable[Draft]) -> list[Draft]:
    # Each of these can be iterated, which would give characters, keys, fields or column names.
    is_no_list = isinstance(drafts, str | bytes | Mapping | BaseModel) or hasattr(drafts, "columns")
    if is_no_list or not isinstance(drafts, Iterable):
        raise InputError(
            f"drafts must be a list of outputs or cases, not one {type(drafts).__name__}. "
            'For example: pick(["One draft.", "Another."], input="The question.").'
        )
    listed = list(islice(drafts, MAX_DRAFTS + 1))
    if not listed:
        raise InputError("There are no drafts to pick from. Give at least one.")
    if len(listed) > MAX_DRAFTS:
        raise InputError(
            f"pick takes at most {MAX_DRAFTS} drafts. Pick from each {MAX_DRAFTS}, and then from "
            "the winners."
        )
    return listed


def check_config(config: object) -> None:
    """It stands right after the drafts, where the question is easily put instead."""
    fields = SharedFields.__annotations__.keys() - {"metadata"}  # a config has that too
    if config is not None and (not isinstance(config, Mapping) or fields & config.keys()):
        raise InputError(
            f"The second argument is a LangChain config, not {config!r:.40}. Give what the drafts "
            'share by keyword: pick(drafts, input="The question.").'
        )


def is_whole(draft: object) -> bool:
    """Whether it is a case, and no bare output."""
    return isinstance(draft, Case) or (isinstance(draft, Mapping) and not is_message(draft))


def cases_of(drafts: Sequence[object], shared: Mapping[str, object]) -> list[Case]:
    for name in shared:
        if name not in SharedFields.__annotations__:
            raise unknown("shared field", name, SharedFields.__annotations__)
    cases = []
    for at, draft in enumerate(drafts):
        try:
            cases.append(_case_of(draft, shared))
            check_size(vars(cases[-1]))
        except InputError as error:
            raise InputError(f"drafts[{at}]: {error}") from None
    return cases


def _case_of(draft: object, shared: Mapping[str, Any]) -> Case:
    if draft is None:  # beside `messages`, an earlier reply would be judged in its place
        raise InputError("None is no output. Leave it out.")
    if not is_whole(draft):
        return Case.of({**shared, "output": [draft] if isinstance(draft, Mapping) else draft})
    case = _whole_case(draft)
    if not shared:
        return case
    metadata = Case(output="", metadata=shared.get("metadata")).metadata | case.metadata
    return Case.of({**shared, **_stated(case), "metadata": metadata})


def _whole_case(draft: Any) -> Case:
    try:
        return as_case(draft)
    except InputError as error:
        if "--map" not in str(error):  # which is advice for the columns of a data set
            raise
        keys = ", ".join(f"{key!r:.40}" for key in islice(draft, 30)) or "none"
        raise InputError(
            f"its keys ({keys}) don't tell which field of a case each is. Name them as a Case "
            'does, as in {"output": "The draft."}, or give the output alone.'
        ) from None


def _stated(case: Case) -> Json:
    """The fields that a case was given, as opposed to those that it took from its messages."""
    fields = dict(case) | dict.fromkeys(implied_in(vars(case))) | {"output": case.output}
    if list(case.images) == images_in(case):
        del fields["images"]
    return {name: value for name, value in fields.items() if value is not None}
