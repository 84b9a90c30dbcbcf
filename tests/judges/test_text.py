import json

import pytest

from jurygraph.core.errors import InputError
from jurygraph.judges import Contains, Equals, Length, NumericMatch, Regex, ValidJson


def rule(judge, output, **fields):
    return judge.vote({"output": output, **fields})


@pytest.mark.parametrize(
    ("judge", "output", "status", "reason"),
    [
        (Equals("Paris"), " Paris\n", "pass", "equals 'Paris'"),
        (Equals("Paris", strip=False), "Paris\n", "fail", "character 6"),
        (Equals("Paris"), "paris", "fail", "expected 'Paris', found 'paris'"),
        (Equals("Straße", ignore_case=True), "STRASSE", "pass", ""),
        (Equals("café\nb"), "cafe\u0301\r\nb", "pass", ""),
        (Equals("a" * 500 + "b"), "a" * 500 + "c", "fail", "ac'"),
        (Equals(""), "x", "fail", ""),
        (Contains(["a", "b", "c"]), "b", "fail", "does not contain 'a', 'c'."),
        (Contains("PARIS", ignore_case=True), "in Paris", "pass", "contains"),
        (Contains(["a", "b"], negate=True), "b", "fail", "contains 'b', which it must not"),
        (Contains(["a", "b"], negate=True), "c", "pass", "does not contain"),
        (Regex(r"\[\d+\]"), "so [12].", "pass", "'[12]'"),
        (Regex(r"\[\d+\]"), "so.", "fail", r"no match for /\[\d+\]/"),
        (Regex("todo", ignore_case=True, negate=True), "a TODO", "fail", "'TODO'"),
        (Regex("todo", negate=True), "a TODO", "pass", ""),
        (Regex("(?m)^a$"), "a\r\nb", "pass", ""),
        (Regex("^$"), "", "pass", ""),
        (Length(min=3, max=3), "abc\n", "pass", "3 characters"),
        (Length(min=1), " \n", "fail", "least allowed is 1"),
        (Length(max=2, unit="words"), "a  b\nc", "fail", "3 words; the most allowed is 2"),
        (Length(max=2, unit="lines"), "a\r\nb\r\n", "pass", "2 lines"),
        (ValidJson(), " null ", "pass", ""),
        (ValidJson(), "", "fail", "line 1 column 1"),
        (ValidJson(), '{"a": 1} ok', "fail", "Extra data"),
        (ValidJson(), '{"a": NaN}', "fail", "NaN"),
        (ValidJson(), "-Infinity", "fail", "-Infinity"),
        (ValidJson(), "```json\n{}\n```", "fail", "code fence"),
        (ValidJson({"items": {"type": "integer"}}), '[1, "2"]', "fail", "at $[1], '2' is not"),
        (ValidJson({"items": {"type": "null"}}), str([1] * 9), "fail", "and 4 more"),
        (ValidJson({"required": ["a"]}), '{"a": 1}', "pass", "fits the schema"),
        (ValidJson({"pattern": "^a"}), '"ba"', "fail", "does not match"),
    ],
)
def test_a_text_judge_rules_and_says_why(judge, output, status, reason):
    judgment = rule(judge, output)
    assert judgment.status == status
    assert reason in judgment.reasoning


@pytest.mark.parametrize("judge", [Equals(), Contains(), NumericMatch()], ids=repr)
def test_the_reference_is_the_default_and_a_missing_one_is_an_error(judge):
    assert rule(judge, "42", reference="42\n").status == "pass"
    assert rule(judge, "41", reference="42").status == "fail"
    for reference in (None, "", " "):
        assert rule(judge, "", reference=reference).error.kind == "missing_field"


SLOW = "^(a|aa)+$"


@pytest.mark.parametrize(
    ("judge", "output"),
    [
        (Regex(SLOW, negate=True, timeout=0.1), "a" * 80 + "!"),
        (ValidJson({"pattern": SLOW}, timeout=0.1), json.dumps("a" * 80 + "!")),
        (
            ValidJson(
                {"additionalProperties": False, "patternProperties": {SLOW: {}}}, timeout=0.1
            ),
            json.dumps({"a" * 80 + "!": 1}),
        ),
    ],
)
def test_a_pattern_that_backtracks_for_ever_is_a_timeout(judge, output):
    assert rule(judge, output).error.kind == "timeout"


def test_a_schema_follows_its_own_references_and_property_patterns():
    judge = ValidJson(
        {
            "$schema": "http://json-schema.org/draft-07/schema#",
            "definitions": {"n": {"type": "number"}},
            "properties": {"child": {"$ref": "#"}},
            "patternProperties": {"^n_": {"$ref": "#/definitions/n"}},
            "additionalProperties": False,
        }
    )
    assert rule(judge, '{"n_a": 1, "child": {"n_b": 2}}').passed
    assert "$.child.n_b" in rule(judge, '{"child": {"n_b": "2"}}').reasoning
    assert "'other' was unexpected" in rule(judge, '{"other": 1}').reasoning


def test_a_reference_to_outside_the_schema_is_refused_and_not_fetched(tmp_path):
    (tmp_path / "s.json").write_text("{}")
    uri = (tmp_path / "s.json").as_uri()
    with pytest.raises(InputError, match="nothing is fetched"):
        ValidJson({"properties": {"a": {"$ref": uri}}})
    assert rule(ValidJson({"$dynamicRef": uri}), "1").status == "error"


def test_json_too_deep_to_read_is_an_error():
    assert rule(ValidJson(), "[" * 200_000).error.kind == "too_large"


@pytest.mark.parametrize(
    ("output", "value"),
    [
        ("The answer is **42**.", 42),
        ("42, yes, 42.0", 42),
        ("$1,234.50", 1234.5),
        ("1 234 567", 1234567),
        ("1\u202f234", 1234),
        ("1'000", 1000),
        ("12,34,567", 1234567),
        ("\u22125 °C", -5),
        ("-$5", -5),
        ("$-5", -5),
        ("-**5**", -5),
        ("minus 5", -5),
        ("- 5", 5),
        ("x=-.5", -0.5),
        ("so...5", 5),
        ("1.5e-3", 0.0015),
        ("3 \u00d7 10^8", 3e8),
        ("3/4", 0.75),
        ("2 1/2", 2.5),
        (r"\boxed{-\frac{1}{4}}", -0.25),
        ("1.2 million", 1_200_000),
        ("5 hundred thousand", 500_000),
        ("3k", 3000),
        ("5 lakhs", 500_000),
        ("2bn", 2e9),
        ("5 MB", 5),
        ("3km", 3),
        ("50%", 50),
        ("H2O boils at 100", 100),
        ("答案是42。", 42),
        ("答案是-42。", -42),
        ("_-5_", -5),
        (r"-\$5", -5),
        ("-₩5", -5),
        ("\N{FULLWIDTH HYPHEN-MINUS}5", -5),
        (r"90^\circ", 90),
        ("5 miles", 5),
        ("5 pies", 5),
        ("<<5>>", 5),
        ("<b>5</b>", 5),
        ("So:\n > > 5", 5),
        ("x => 5", 5),
        ("$5/day", 5),
        ("9007199254740993", 9007199254740993),
    ],
)
def test_numbers_are_read_as_people_write_them(output, value):
    assert rule(NumericMatch(value), output).status == "pass"
    assert rule(NumericMatch(value + 1), output).status == "fail"


@pytest.mark.parametrize("pick", ["only", "first", "last"])
@pytest.mark.parametrize(
    "output",
    ["five", "3-5", "5:30", "5.5.5", "5,5", "0,005", "5^5", "5**5", "5²", "√5", "5½", "$5M", "5/0",
     "B-5", "5 M", "5 squared", "5e99999", "-5", "±5", "5" * 5000, r"\sqrt{5}", "sqrt(5)", "√ 5",
     r"5\pi", "5 π", "x/5", "e^5", "5^n", r"\frac{x}{5}", r"\frac{5}{x}", "5 mn", "5 and a half",
     "<5", "x > 5", ">= 5", "≤5", "!= 5", "-(5)", "x>5", "<$5", r"x \le 5", r"x \geq 5"],
    ids=lambda output: output[:10],
)  # fmt: skip
def test_a_piece_of_something_else_never_passes_for_the_number(output, pick):
    assert rule(NumericMatch(5, pick=pick), output).status == "fail"


def test_several_numbers_fail_unless_one_is_picked():
    assert "several numbers ('6', '7', '42')" in rule(NumericMatch(42), "6 * 7 = 42").reasoning
    assert not rule(NumericMatch(42), "42 or 43").passed
    assert rule(NumericMatch(42, pick="last"), "6 * 7 = 42").passed
    assert rule(NumericMatch(6, pick="first"), "6 * 7 = 42").passed
    assert rule(NumericMatch(), "4", reference="4 or 5").error.kind == "bad_reference"


def test_tolerances_include_their_edge_without_float_noise():
    assert rule(NumericMatch(1, tolerance=0.1), "1.1").passed
    assert rule(NumericMatch(-200, relative_tolerance=0.01), "-198").passed
    judgment = rule(NumericMatch(1, tolerance=0.1), "1.11")
    assert (judgment.passed, judgment.reasoning) == (
        False,
        "Expected 1 ± 0.1, and the output has 1.11.",
    )


def test_a_decimal_comma_is_read_when_asked_for():
    assert rule(NumericMatch(decimal_mark=","), "1.234,5 €", reference="1234,50").passed


@pytest.mark.parametrize(
    "build",
    [
        lambda: Equals(42),
        lambda: Contains(""),
        lambda: Contains([]),
        lambda: Contains("a", negate="false"),
        lambda: Regex("("),
        lambda: Regex(""),
        lambda: Length(),
        lambda: Length(min=5, max=4),
        lambda: Length(max=5, unit="word"),
        lambda: ValidJson({"type": "text"}),
        lambda: ValidJson({"const": {1}}),
        lambda: ValidJson("schema.json"),
        lambda: NumericMatch(float("nan")),
        lambda: NumericMatch(1, tolerance=-1),
        lambda: NumericMatch(1, pick="any"),
    ],
)
def test_bad_arguments_are_refused_at_construction(build):
    with pytest.raises(InputError):
        build()


def test_every_option_changes_the_fingerprint():
    judges = [
        *(Equals(), Equals("a"), Equals(strip=False), Equals(ignore_case=True)),
        *(Contains(), Contains("a"), Contains(["a", "b"]), Contains(negate=True)),
        *(Regex("a"), Regex("b"), Regex("a", negate=True), Regex("a", ignore_case=True)),
        *(Length(min=1), Length(max=1), Length(max=1, unit="words")),
        *(ValidJson(), ValidJson({"type": "null"}), ValidJson({"type": "array"})),
        *(NumericMatch(), NumericMatch(1), NumericMatch(tolerance=1), NumericMatch(pick="last")),
    ]
    assert len({judge.fingerprint() for judge in judges}) == len(judges)


def test_a_word_boundary_that_became_a_backspace_is_refused():
    with pytest.raises(InputError, match="backspace"):
        Regex("\bsorry\b", negate=True)
    assert rule(Regex("[\x00-\x08]"), "a\x01").passed


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_draft_is_known_by_either_scheme(scheme):
    draft = f"{scheme}://json-schema.org/draft-07/schema#"
    judge = ValidJson({"$schema": draft, "dependencies": {"a": ["b"]}})
    assert rule(judge, '{"a": 1}').status == "fail"
    assert rule(judge, '{"a": 1, "b": 2}').passed


@pytest.mark.parametrize("target", ["#/minimum/a", "#/allOf/first"])
def test_a_reference_that_goes_astray_is_refused(target):
    with pytest.raises(InputError, match="not inside it"):
        ValidJson({"$ref": target, "minimum": 1, "allOf": [True]})
