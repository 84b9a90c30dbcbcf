"""Checking a value against a JSON Schema, offline and within a deadline."""

import re
from collections.abc import Iterator
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012, specification_with

from jurygraph.core.errors import InputError
from jurygraph.core.values import Json
from jurygraph.judges.text.matching import compile_pattern, quote, search

Errors = Iterator[ValidationError]


class Schema:
    """A JSON Schema that was found sound."""

    def __init__(self, schema: Json, timeout: float | None) -> None:
        dialect = _dialect(str(schema.get("$schema", "")))
        base = validators.validator_for({"$schema": dialect}, default=Draft202012Validator)
        try:
            base.check_schema(schema)
        except SchemaError as error:
            raise InputError(
                f"schema is not a JSON Schema: at {error.json_path}, {error.message:.200}."
            ) from None
        root = specification_with(dialect, default=DRAFT202012).create_resource(schema)
        _check_references(root, Registry().resolver_with_root(root))
        # With "$schema" left in, a reference to the root would switch back to the stock keywords.
        body = {key: value for key, value in schema.items() if key != "$schema"}
        timed = validators.extend(base, _timed_keywords(base, timeout))  # type: ignore[no-untyped-call]
        self._validator = timed(body, registry=Registry())  # the default registry downloads

    def faults(self, value: object) -> list[str]:
        """Where and how the value breaks the schema."""
        errors = (best_match([error]) for error in self._validator.iter_errors(value))
        return [f"at {error.json_path:.100}, {_shorten(error.message)}" for error in errors]


def _dialect(written: str) -> str:
    """A draft's own address. People mix up http and https, and other drafts' rules would lapse."""
    found = re.fullmatch(r"https?(://json-schema\.org/draft([-/])[\d-]+/schema)#?", written)
    if not found:
        return ""
    scheme = "http" if found[2] == "-" else "https"  # draft-07 and before, or draft/2019-09 on
    return scheme + found[1]


def _shorten(message: str) -> str:
    # The offending value comes first and may be long. The rule that it broke comes last.
    return message if len(message) <= 200 else f"{message[:80]} … {message[-110:]}"


def _check_references(resource: Any, resolver: Any) -> None:
    contents = resource.contents
    if isinstance(contents, dict) and isinstance(target := contents.get("$ref"), str):
        try:
            resolver.lookup(target)
        except (Unresolvable, TypeError, ValueError):  # the last two: a pointer that goes astray
            raise InputError(
                f"The schema's $ref {quote(target)} is not inside it, and nothing is fetched. "
                "Put the definition under $defs."
            ) from None
    for inner in resource.subresources():
        _check_references(inner, resolver.in_subresource(inner))


def _timed_keywords(base: Any, timeout: float | None) -> Json:
    """The keywords that run a regular expression, which jsonschema does with no deadline."""

    def matches(pattern: str, text: str) -> bool:
        return search(compile_pattern(pattern or "^"), text, timeout) is not None

    def pattern(validator: Any, wanted: str, value: object, schema: Json) -> Errors:
        if isinstance(value, str) and not matches(wanted, value):
            yield ValidationError(f"{value!r} does not match {wanted!r}")

    def by_pattern(validator: Any, rules: Json, value: object, schema: Json) -> Errors:
        if not isinstance(value, dict):
            return
        for key in value:
            for wanted, rule in rules.items():
                if matches(wanted, key):
                    yield from validator.descend(value[key], rule, path=key, schema_path=wanted)

    def additional(validator: Any, rule: object, value: object, schema: Json) -> Errors:
        if isinstance(value, dict):
            patterns = schema.get("patternProperties", ())
            rest = {
                key: item
                for key, item in value.items()
                if not any(matches(wanted, key) for wanted in patterns)
            }
            named = {"properties": schema.get("properties", {})}
            yield from base.VALIDATORS["additionalProperties"](validator, rule, rest, named)

    return {"pattern": pattern, "patternProperties": by_pattern, "additionalProperties": additional}
