"""The JSON that the foreman and the jurors fill in, and how each field is read.

Reasoning comes before the vote, so that the vote can follow from it. What can be fixed safely is
fixed; a vote that can't be read is asked for again.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypedDict, TypeVar, cast

from jurygraph.core.values import Json, fix_surrogates
from jurygraph.deliberation.ballots import fold, is_filler, read_grade, read_number
from jurygraph.deliberation.record import Frame, Opinion, Quote, Response
from jurygraph.deliberation.request import Request
from jurygraph.deliberation.seating import SIZES, Proposal
from jurygraph.models.reading import Fields, Form

T = TypeVar("T")
Schema = Json

PLAIN_RUBRIC = ("benefit", "cost", "risk")
_YES_OR_NO = ({"yes", "no"}, {"true", "false"}, {"accept", "reject"})
_BOUNDS = {"minLength", "maxLength", "minItems", "maxItems", "minimum", "maximum"}
_MAYBE: Schema = {"type": "string", "maxLength": 300}
_SENTENCE: Schema = {**_MAYBE, "minLength": 15}
_PHRASE: Schema = {"type": "string", "minLength": 1, "maxLength": 80}
_FLAG: Schema = {"type": "boolean"}


class Framing(TypedDict, total=False):
    """Fields of a `Frame`, and what the foreman would `ask` the caller."""

    question: str
    options: list[str]
    leading: str
    rubric: list[str]
    reading: str | None
    ask: str | None


class Wording(TypedDict, total=False):
    """The fields of a `Decision` that are prose."""

    reasons: list[str]
    dissent: str | None
    riskiest_assumption: str | None
    test: str | None
    next_step: str


def unbounded(form: Form[T]) -> Form[T]:
    """The form as hosted models get it. Bounds keep the embedded one brief; others refuse them."""

    def loosen(schema: Mapping[str, object]) -> Schema:
        kept: Schema = {key: value for key, value in schema.items() if key not in _BOUNDS}
        if "items" in kept:
            kept["items"] = loosen(kept["items"])
        return kept

    return replace(form, properties={key: loosen(each) for key, each in form.properties.items()})


def _one_of(values: Sequence[str]) -> Schema:
    return {"type": "string", "enum": list(values)}


def _list_of(items: Schema, least: int, most: int) -> Schema:
    return {"type": "array", "items": items, "minItems": least, "maxItems": most}


def _line(value: object) -> str:
    """A text on one line, so that it can't pose as a further item of a list."""
    return fix_surrogates(" ".join(value.split())) if isinstance(value, str) else ""


def _said(value: object) -> str | None:
    return None if is_filler(line := _line(value)) else line


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _lines(value: object) -> list[str]:
    return [line for item in _listed(value) if (line := _said(item))]


def _distinct(lines: Sequence[str]) -> list[str]:
    first: dict[str, str] = {}
    for line in lines:
        first.setdefault(fold(line), line)
    return list(first.values())


def _needed(fields: Fields, key: str) -> str:
    if not (line := _line(fields.get(key))):
        raise ValueError(f'"{key}" must be a sentence.')
    return line


def _is_set(value: object) -> bool:
    return fold(str(value)) in ("true", "yes")


def _option(value: object, options: Sequence[str]) -> str | None:
    for spell in (fold, lambda text: fold(_line(text).strip("\"'*`."))):
        found = [option for option in options if spell(option) == spell(str(value))]
        if len(found) == 1 and value is not None:
            return found[0]
    return None


def frame_form(request: Request, *, may_ask: bool) -> Form[Framing]:
    """Only what the caller left open is asked for."""

    def read(fields: Fields) -> Framing:
        options, leading = request["options"], fields.get("leading")
        if not options:
            options, leading = _read_options(fields)
        question = _needed(fields, "question")
        ask = reading = None
        if may_ask and _is_set(fields.get("ambiguous")) and (ask := _said(fields.get("ask"))):
            reading = _said(fields.get("reading")) or question
        return Framing(
            question=question,
            options=options,
            leading=_option(leading, options) or options[0],
            rubric=request["rubric"] or _read_rubric(fields),
            ask=ask,
            reading=reading,
        )

    properties = {"question": _SENTENCE}
    if request["options"]:
        properties["leading"] = _one_of(request["options"])
    else:
        properties |= {"options": _list_of(_PHRASE, 0, 4), "leading": _PHRASE}
    if not request["rubric"]:
        properties["rubric"] = _list_of(_PHRASE, 2, 3)
    if may_ask:
        properties |= {"ambiguous": _FLAG, "ask": _MAYBE, "reading": _MAYBE}
    return Form("frame", properties, "question", read)


def _read_options(fields: Fields) -> tuple[list[str], object]:
    """The options and the leading one. None, or only yes and no, means that a claim is put."""
    listed, leading = _listed(fields.get("options")), fields.get("leading")
    items = [str(item) if isinstance(item, int | float) else item for item in listed]
    named = [line for item in items if (line := _line(item))]
    is_readable = all(isinstance(item, str | None) for item in items)
    if is_readable and any(set(map(fold, named)) <= pair for pair in _YES_OR_NO):
        return ["accept", "reject"], "reject" if fold(str(leading)) in ("no", "false") else leading
    options = _distinct(named)
    if not 2 <= len(options) <= 6:
        raise ValueError('"options" must list 2 to 6 different options, each a text.')
    return options, leading


def _read_rubric(fields: Fields) -> list[str]:
    rubric = _distinct(_lines(fields.get("rubric")))[:4]
    return rubric if len(rubric) >= 2 else _distinct([*rubric, *PLAIN_RUBRIC])[:3]


def panel_form(personas: Sequence[str], lenses: Sequence[str], size: int | None) -> Form[Proposal]:
    """Nothing here is asked for again: `seat_proposal` fixes whatever comes."""

    def read(fields: Fields) -> Proposal:
        def by_seat(key: str) -> list[str]:
            return [_line(item) for item in _listed(fields.get(key))]

        return Proposal(
            personas=by_seat("personas"),
            lenses=by_seat("lenses"),
            concerns=by_seat("concerns"),
            high_stakes=_is_set(fields.get("high_stakes")),
        )

    least, most = size or min(SIZES), size or max(SIZES)
    properties = {} if size else {"high_stakes": _FLAG}
    properties |= {
        "personas": _list_of(_one_of(personas), least, most),
        "lenses": _list_of(_one_of(lenses), least, most),
        "concerns": _list_of(_PHRASE, least, most),
    }
    return Form("panel", properties, "personas", read)


def _stance_schema(frame: Frame) -> dict[str, Schema]:
    criteria = len(frame.rubric)
    return {
        "grade": _one_of("ABCD"),
        "scores": _list_of({"type": "integer", "minimum": 1, "maximum": 5}, criteria, criteria),
        "confidence": {"type": "integer", "minimum": 0, "maximum": 100},
    }


def _quotes_schema(quotes: bool) -> dict[str, Schema]:
    return {"quotes": _list_of(_MAYBE, 0, 2)} if quotes else {}


def _read_quotes(listed: object) -> list[Quote]:
    # A model without a schema may give each with its source.
    texts = [
        each.get("text") or each.get("quote") if isinstance(each, dict) else each
        for each in _listed(listed)
    ]
    return [Quote(text=text) for text in _lines(texts)[:8]]


def _read_stance(fields: Fields, frame: Frame, quotes: bool) -> Fields:
    if (choice := _option(fields["choice"], frame.options)) is None:
        raise ValueError(f'"choice" must be exactly one of {frame.options}. Commit to one.')
    scores = fields.get("scores")
    if isinstance(scores, Mapping):  # by criterion, as a model without a schema may give them
        scores = [scores.get(each) for each in frame.rubric]
    if len(scores := _listed(scores)) != len(frame.rubric):
        raise ValueError(f'"scores" must list {len(frame.rubric)} numbers, one a criterion.')
    confidence = read_number('"confidence"', fields.get("confidence"), 0, 100)
    if 0 < confidence < 1:  # a probability, which would count as next to nothing
        raise ValueError('"confidence" must be a whole number from 0 to 100.')
    return {
        "choice": choice,
        "grade": read_grade('"grade"', fields.get("grade")),
        "scores": [float(read_number('Each of "scores"', score, 1, 5)) for score in scores],
        "confidence": float(confidence),
        "quotes": _read_quotes(fields.get("quotes")) if quotes else [],
    }


def opinion_form(frame: Frame, *, quotes: bool) -> Form[Opinion]:
    """Its quotes come out unchecked."""

    def read(fields: Fields) -> Opinion:
        stance = _read_stance(fields, frame, quotes)
        if len(arguments := _lines(fields.get("arguments"))) < 2:
            raise ValueError('"arguments" must list 2 to 4 arguments.')
        # To call the question wrong takes a better one, and the same one again is none.
        better = _said(fields.get("better_question")) or frame.question
        is_new = fold(better) not in (fold(frame.question), fold(frame.asked))
        return Opinion(
            **stance,
            arguments=_distinct(arguments)[:4],
            assumptions=_distinct(_lines(fields.get("assumptions")))[:4],
            better_question=better if is_new and _is_set(fields.get("misframed")) else None,
        )

    properties = {
        **_quotes_schema(quotes),
        "arguments": _list_of(_SENTENCE, 2, 2),
        "choice": _one_of(frame.options),
        "assumptions": _list_of(_SENTENCE, 1, 1),
        **_stance_schema(frame),
        "misframed": _FLAG,
        "better_question": _MAYBE,
    }
    return Form("opinion", properties, "choice", read)


def response_form(frame: Frame, labels: Sequence[str], *, quotes: bool) -> Form[Response]:
    """A citation isn't checked here: asking again would teach a juror to make up a valid one."""

    def read(fields: Fields) -> Response:
        return Response(
            **_read_stance(fields, frame, quotes),
            steelman=_needed(fields, "steelman"),
            rebuttal=_needed(fields, "rebuttal"),
            would_change=_needed(fields, "would_change"),
            reason=_line(fields.get("reason")),
            cites=", ".join(_lines(fields.get("cites"))) or None,
        )

    properties = {
        **_quotes_schema(quotes),
        **dict.fromkeys(["steelman", "rebuttal", "would_change"], _SENTENCE),
        "choice": _one_of(frame.options),
        "reason": _SENTENCE,
        "cites": _one_of(["none", *labels]),
        **_stance_schema(frame),
    }
    return Form("response", properties, "choice", read)


def _read_wording(fields: Fields) -> Wording:
    if not (reasons := _distinct(_lines(fields["reasons"]))):
        raise ValueError('"reasons" must list 1 to 5 reasons.')
    said = {key: line for key in _WORDED if (line := _said(fields.get(key)))}
    return cast(Wording, {"reasons": reasons[:5], **said})


_WORDED = ("dissent", "riskiest_assumption", "test", "next_step")
WORDING_FORM = Form(
    "verdict",
    {"reasons": _list_of(_SENTENCE, 1, 3), **dict.fromkeys(_WORDED, _SENTENCE)},
    "reasons",
    _read_wording,
)
