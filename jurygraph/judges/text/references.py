"""A case's reference as the text judges read it: one string, or a list of which any will do."""

from collections.abc import Callable

from jurygraph.core.case import Case
from jurygraph.core.errors import Failure
from jurygraph.core.judgment import Judgment
from jurygraph.core.lists import read_list, strings_inside
from jurygraph.judges.text.lookalikes import trim
from jurygraph.judges.text.matching import quote

HOW_TO_LIST = (
    "For any of several, give a list of strings in JSON or Python, "
    "or name a table's column ground_truths."
)


def references_of(case: Case, argument: str) -> list[str]:
    """The case's reference, or each of its list. A blank one would be found everywhere."""
    given = [each for each in case.references or [case.reference or ""] if trim(each)]
    if not given:
        raise Failure(
            "missing_field",
            f"The case has no reference. Give it one, or give the judge `{argument}`.",
        )
    return given


def check_references(
    case: Case, argument: str, check: Callable[[list[str]], Judgment], *, ban: bool = False
) -> Judgment:
    """Run a check on the references. A string that looks like a list must rule alike as one."""
    references = references_of(case, argument)
    judgment = check(references)
    if case.references:
        return judgment
    items = read_list(references[0]) or []
    if ban:
        items += strings_inside(references[0])
    # "[3, 1, 2]" is far more often one answer than three, so only a ban has to doubt it.
    if ban or any(isinstance(item, str) for item in items):
        listed = [str(item) for item in items if item is not None and trim(str(item))]
        if listed and check(references + listed).passed != judgment.passed:
            raise Failure(
                "bad_reference",
                f"The reference {quote(references[0])} may be one text or a list of several, and "
                f"the ruling depends on which. {HOW_TO_LIST}",
            )
    return judgment
