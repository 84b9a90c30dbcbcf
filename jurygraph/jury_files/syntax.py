"""YAML or JSON as a parser's events, with advice on the usual slips."""

import json
import re
from collections.abc import Iterator

import yaml

from jurygraph.core.errors import JurygraphError
from jurygraph.juries.seats import MAX_DEPTH
from jurygraph.jury_files.entries import fault_at

MAX_NESTING = 100
TOO_DEEP = (
    f"Lists and mappings nest at most {MAX_NESTING} levels deep, and juries {MAX_DEPTH}. "
    "Flatten this file."
)
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[][{}\n]|[^][{}\s,:"]+')
_ADVICE = {
    "escape|hexdecimal": "Put a string that has backslashes in single quotes.",
    "end of stream|document indicator": "Close the quote or the bracket.",
    "expected ','": "Close the bracket, and quote a string that holds any of , : [ ] { }.",
    "mapping values": "Check the indentation, and quote a string that holds ': '.",
    "": "Check the indentation, and quote a string that starts with a symbol.",
}


def parse(text: str, file: str) -> Iterator[yaml.Event]:
    if _is_json(text, file):
        yield from _json_events(text)
        return
    if control := yaml.reader.Reader.NON_PRINTABLE.search(text):
        line = text.count("\n", 0, control.start()) + 1
        raise fault_at(
            file, line, f"YAML can't hold the control character {control[0]!r}. Remove it."
        )
    try:
        yield from yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    except yaml.MarkedYAMLError as error:
        raise _yaml_fault(error, text, file) from None


def _is_json(text: str, file: str) -> bool:
    """A file that is named `.json` has to be; another that starts with a brace may be."""
    must_be = file.lower().endswith(".json") and bool(text.strip())
    if not (must_be or text.lstrip().startswith("{")):
        return False
    try:
        json.loads(text, parse_int=str)
    except RecursionError:
        raise fault_at(file, 1, TOO_DEEP) from None
    except json.JSONDecodeError as error:
        if not must_be:
            return False
        raise fault_at(
            file,
            error.lineno,
            f"This is not valid JSON ({error.msg}, column {error.colno}). JSON takes "
            "double quotes, doubled backslashes, no comments and no comma at the end.",
        ) from None
    return True


def _json_events(text: str) -> Iterator[yaml.Event]:
    """Valid JSON as YAML's events. YAML's parser refuses some, such as an escaped emoji."""
    mark = yaml.Mark("", 0, 0, 0, None, 0)
    for token in _JSON_TOKEN.findall(text):
        if token == "\n":
            mark = yaml.Mark("", 0, mark.line + 1, 0, None, 0)
        elif token == "{":
            yield yaml.MappingStartEvent(None, None, True, mark)
        elif token == "[":
            yield yaml.SequenceStartEvent(None, None, True, mark)
        elif token in ("]", "}"):
            yield yaml.CollectionEndEvent()
        elif token.startswith('"'):
            yield yaml.ScalarEvent(None, None, (True, True), json.loads(token), mark, style='"')
        else:
            yield yaml.ScalarEvent(None, None, (True, True), token, mark)


def _yaml_fault(error: yaml.MarkedYAMLError, text: str, file: str) -> JurygraphError:
    assert error.problem_mark is not None
    lines, problem = text.split("\n"), str(error.problem)
    number = min(error.problem_mark.line + 1, len(lines))
    if "nesting depth" in problem:  # libyaml looks ahead, and may get there first
        return fault_at(file, number, TOO_DEEP)
    if re.match(r"[ -]*\t", lines[number - 1]):
        return fault_at(file, number, "This line is indented with a tab. YAML takes only spaces.")
    if re.match(r"[ -]*\xa0", lines[number - 1]):
        return fault_at(file, number, "This line is indented with no-break spaces. Retype them.")
    advice = next(advice for sign, advice in _ADVICE.items() if re.search(sign, problem))
    if error.context_mark and error.context_mark.line + 1 != number:
        problem += f", in what starts on line {error.context_mark.line + 1}"
    return fault_at(file, number, f"This is not valid YAML ({problem}). {advice}")
