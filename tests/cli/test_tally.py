import json
from pathlib import Path

import pytest

HOLDS = {
    "initial_choice": "é",
    "initial_confidence": 80,
    "final_choice": "é",
    "final_confidence": "80%",
}
FLIPS = {**HOLDS, "name": "Kim", "initial_choice": "b", "flip_reason": "It is cheaper."}
VOTES = json.dumps({"diversity": "high", "jurors": [HOLDS, HOLDS, FLIPS]}, ensure_ascii=False)


def test_the_report_names_the_winner_the_flips_and_why_confidence_is_low(cli):
    code, out, _ = cli("tally", stdin=VOTES)
    assert (code, out.splitlines()[0]) == (0, "Winner: é  [LOW]")
    for part in ("é: 160 blind, 240 final", "Kim: b to é, earned: It is cheaper.", "SUSPECT"):
        assert part in out


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_however_it_was_saved_counts_as_standard_input_does(cli, encoding):
    Path("votes.json").write_bytes(VOTES.encode(encoding))
    flags = ["--json", "--chasing-flips", "2"]
    result = json.loads(cli("tally", "votes.json", *flags)[1])
    assert result == json.loads(cli("tally", "-", *flags, stdin=VOTES)[1])
    assert (result["winner"], result["aggregate_source"]) == ("é", "final")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it is empty"),
        ('{\n"jurors": [,]}', "line 2, column 12"),
        ("[" * 100_000, "Standard input"),
        ('{"jurors": [], "jurors": []}', "'jurors' is given twice"),
        (VOTES.replace('"80%"', "NaN"), "Standard input: Juror 1: final_confidence"),
    ],
    ids=["empty", "broken", "deep", "twice", "nan"],
)
def test_bad_votes_say_where_and_why(cli, text, message):
    code, out, err = cli("tally", stdin=text)
    assert (code, out, message in err) == (2, "", True)
