"""What `mypy --strict` says in a user's project: nothing of the docs' examples, and each slip."""

import os
import re
import subprocess
import sys

import pytest

from tests.test_docs import PAGES, ROOT, examples, name_of

pytestmark = pytest.mark.packaging

OPENING = """
from jurygraph import Cascade, Case, Judgment, Jury, LLMJudge, Review, Stage, evaluate
from jurygraph.judges import Length
from jurygraph.voting import AtLeast, Majority
judge = LLMJudge("Polite.", model="openai:m")
"""
RIGHT = [
    'Jury([judge, lambda case: len(case.output) < 9], strategy="all_must_pass")',
    'Jury({"a": judge, "b": lambda case: len(case.output) < 9}, strategy=AtLeast(1))',
    'Jury((judge for _ in "abc"), strategy={"type": "at_least", "k": 2})',
    'Jury({"a": judge}.values(), strategy=Majority)',
    'Jury.repeat(judge, 3, strategy="median", early_stop=True, name="samples")',
    'Cascade({"a": Stage(judge, stop_on="sure"), "b": lambda case: True, "c": judge})',
    'Case(output=4, id=7, reference=["4", "four"], context=["a"], workspace=".", label=True)',
]
WRONG = [
    'Jury([judge], strategy="majorty")',
    'Jury([judge], on_error="skip")',
    'Jury([judge], strategy=Majority(tie="draw"))',
    'Jury({"a": judge, "b": lambda case: case.outptu})',
    'Jury.repeat(judge, 3, strategy="majorty")',
    "Jury.repeat(judge, 3, early_stpo=True)",
    'Stage(judge, stop_on="certain")',
    'Judgment(status="passed")',
    'Judgment(passed=True, reason="Fine.")',
    'Case(answer="4")',
    'Length(max=3, unit="word")',
    'Review("openai:m", judges=[judge], on_error="skip")',
    'evaluate(judge, "cases.csv", engine="spark")',
    'Jury([judge]).vote(Case(output="4")).pased',
    "from jurygraph import Jurry",
]


def as_module(page):
    """A page's examples as one module, each on the lines that it has in the page."""
    text = ""
    for example in examples(page):
        text += example[text.count("\n") :]
    return text


def test_mypy_accepts_the_examples_and_rejects_slips(tmp_path):
    modules = {re.sub(r"\W", "_", name_of(page)) + ".py": as_module(page) for page in PAGES}
    modules["right.py"] = OPENING + "\n".join(RIGHT)
    modules["wrong.py"] = OPENING + "\n".join(WRONG)
    for name, text in modules.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    printed = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", *modules],
        cwd=tmp_path,
        env=os.environ | {"MYPYPATH": str(ROOT), "MYPY_CACHE_DIR": str(ROOT / ".mypy_cache")},
        capture_output=True,
        text=True,
    ).stdout
    errors = re.findall(r"^(\S+):(\d+): error: (.*)", printed, re.M)
    assert [error for error in errors if error[0] != "wrong.py"] == []
    lines = modules["wrong.py"].split("\n")
    assert {lines[int(number) - 1] for _, number, _ in errors} == set(WRONG)
