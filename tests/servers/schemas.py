"""The rules that providers hold a JSON schema to. Each check yields its complaints."""

import re

from jsonschema import Draft202012Validator

_BOUNDS = {"minimum", "maximum", "multipleOf", "minLength", "maxLength", "maxItems"}


def within(schema):
    """The schema and every schema in it."""
    yield schema
    inner = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
    inner += [*schema.get("anyOf", []), *([schema["items"]] if "items" in schema else [])]
    for each in inner:
        yield from within(each)


def check_name(name):
    if not re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name):
        yield f"the name {name!r} does not match the pattern"


def check_valid(schema):
    for error in Draft202012Validator(Draft202012Validator.META_SCHEMA).iter_errors(schema):
        yield error.message


def check_closed(schema):
    """What decoding by a grammar needs of a schema, at OpenAI and at Bedrock."""
    yield from check_valid(schema)
    if schema.get("type") != "object":
        yield "the root must be of type 'object'"
    for each in within(schema):
        if not each.keys() & {"type", "anyOf", "$ref"}:
            yield "schema must have a 'type' key"
        if each.get("type") == "object" and each.get("additionalProperties") is not False:
            yield "'additionalProperties' is required to be supplied and to be false"
        for keyword in each.keys() & {"oneOf", "not", "if"}:
            yield f"'{keyword}' is not permitted"


def check_openai_strict(schema):
    yield from check_closed(schema)
    for each in within(schema):
        if set(each.get("required", [])) != set(each.get("properties", {})):
            yield "'required' must include every key in properties"
        if each.get("type") == "array" and "items" not in each:
            yield "array schema missing items"
        if any(re.search('["\n]', str(value)) for value in each.get("enum", [])):
            yield "a quote or a line break is not allowed in string literals"


def check_bedrock_strict(schema):
    yield from check_closed(schema)
    for each in within(schema):
        for keyword in each.keys() & _BOUNDS:
            yield f"property '{keyword}' is not supported"
        if each.get("minItems", 0) > 1:
            yield "'minItems' values other than 0 or 1 are not supported"
