"""What code checks in a juror's words: its quotations, and whether its flip is earned."""

import re
from collections.abc import Mapping, Sequence

from jurygraph.deliberation.ballots import is_filler
from jurygraph.deliberation.passages import tokens_of
from jurygraph.deliberation.positions import Position, position_of, words_of
from jurygraph.deliberation.quotations import check_quotes, holds, relayed_in, sources_of
from jurygraph.deliberation.record import Frame, Juror, Opinion, Response

# A label opens the citation or an item of it, or is called one: "the test on 1B rows" has none.
_LABEL = re.compile(
    r"(?:^|[,;:(\[\"'*`]|\b(?:and|argument|by|label|point|position|see)s?)"
    r"[\s#]*(\d)\.?([a-z])\b(?!-\w)"
)
_FEWEST_QUOTED_WORDS = 4
_FEWEST_TOKENS_OF_NEWS = 3


def checked_opinion(opinion: Opinion, frame: Frame, juror: Juror) -> Opinion:
    """With the source of each quotation. One that has none makes the grade D."""
    prose = [*opinion.arguments, *opinion.assumptions]
    quotes = check_quotes(opinion.quotes, prose, sources_of(frame, juror), _framing(frame, juror))
    has_invented = any(quote.source is None for quote in quotes)
    grade = "D" if has_invented else opinion.grade
    return opinion.model_copy(update={"quotes": quotes, "grade": grade})


def checked_response(
    response: Response, frame: Frame, juror: Juror, others: Sequence[Position], quotes: bool
) -> Response:
    """A flip is earned by a checked quotation that is new to the juror. Or else by a reason, and
    by citing an argument that another juror really made, and backed with nothing invented."""
    points = {
        label: point
        for number, position in enumerate(others, 1)
        for label, point in position.labelled(number).items()
    }
    cited = _cited_argument(response.cites or "", points)
    checked = _with_quotes_checked(response, frame, juror, others) if quotes else response
    if response.choice == juror.stances[-1].choice:
        return checked.model_copy(update={"cited": cited})
    new_quote = _new_quote(response, cited, frame, juror, others)
    is_sound = any(cited in position.points and not position.invented for position in others)
    earned = new_quote is not None or (is_sound and not is_filler(response.reason))
    return checked.model_copy(update={"cited": cited, "earned": earned, "new_quote": new_quote})


def _new_quote(
    response: Response, cited: str | None, frame: Frame, juror: Juror, others: Sequence[Position]
) -> str | None:
    """What the side that a juror joins has quoted, if it rests its flip on that, and lacked it."""
    side = [position for position in others if position.choice == response.choice]
    backing = [quote for position in side for quote in position.checked]
    grounds = [quote for quote in backing if holds([cited, response.reason], quote.text)]
    grounds += check_quotes(response.quotes, [response.reason], relayed_in(backing), "")
    own, framing = sources_of(frame, juror), _framing(frame, juror)
    for quote in grounds:
        is_enough = len(tokens_of(quote.text)) >= _FEWEST_TOKENS_OF_NEWS
        if quote.source is None or not is_enough or holds([framing], quote.text):
            continue
        # By its source's name too, as a quotation's secrets are masked and the evidence's aren't.
        is_known = quote.source in (*frame.shared_evidence, *juror.evidence)
        if not (is_known or any(source.text.find(quote.text) for source in own)):
            return quote.text
    return None


def _with_quotes_checked(
    response: Response, frame: Frame, juror: Juror, others: Sequence[Position]
) -> Response:
    own = position_of(juror)
    relayed = relayed_in(quote for position in (own, *others) for quote in position.checked)
    said = "\n".join([_framing(frame, juror), *(position.show() for position in (own, *others))])
    prose = [response.steelman, response.rebuttal, response.reason]
    quotes = check_quotes(response.quotes, prose, [*sources_of(frame, juror), *relayed], said)
    # Or the next round's grade would wipe out the blind round's D.
    still_stands = own.invented and response.choice == own.choice
    has_invented = still_stands or any(quote.source is None for quote in quotes)
    grade = "D" if has_invented else response.grade
    return response.model_copy(update={"quotes": quotes, "grade": grade})


def _framing(frame: Frame, juror: Juror) -> str:
    questions = [frame.asked, frame.question, frame.clarification, frame.reading]
    return "\n".join(filter(None, [*questions, *frame.options, *frame.rubric, juror.concern]))


def _cited_argument(citation: str, arguments: Mapping[str, str]) -> str | None:
    """The argument that a citation points to, by its label or in its very words."""
    for number, letter in _LABEL.findall(citation.casefold()):
        if number + letter in arguments:
            return arguments[number + letter]
    quote = words_of(citation)
    for argument in arguments.values():
        part, whole = sorted((quote, words_of(argument)), key=len)
        is_excerpt = len(part.split()) >= _FEWEST_QUOTED_WORDS and part in whole
        if part.strip() and (part == whole or is_excerpt):
            return argument
    return None
