import importlib
import json
import re
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml

from jurygraph import Cascade, HumanJudge, InputError, Jury, LLMJudge, SetupError, Stage, load
from jurygraph import judges as library
from jurygraph.analysis.criteria import criteria_of
from jurygraph.judges.base import Judge
from jurygraph.jury_files.jury import import_object, open_jury
from jurygraph.jury_files.schema import TYPES, json_schema
from jurygraph.voting import AtLeast, Majority

PUBLISHED = Path(__file__).parents[2] / "docs" / "jury.schema.json"
LEAF = "{type: length, max: 5}"
PASSES, FAILS = "def rule(case):\n    return True\n", "def rule(case):\n    return False\n"
USES_RULE = "{type: python, function: 'own_checks:rule'}"


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    for name in [name for name in sys.modules if name.startswith("own_")]:
        del sys.modules[name]


def write(text, name="jury.yaml"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return name


def fault(text, name="jury.yaml", kind=InputError):
    with pytest.raises(kind) as caught:
        load(write(text, name))
    return str(caught.value)


def jury_of(*seats, more=""):
    return f"{{type: jury, {more} judges: [{', '.join(seats)}]}}"


def passes(path):
    verdict = load(path).vote({"output": "x"})
    assert verdict.status != "error", verdict.error
    return verdict.passed


FULL = """\
type: cascade
name: quality
stages:
  checks:
    type: jury
    strategy: {type: at_least, k: 1}
    judges:
      - {type: contains, text: [café, "😀"]}
      - {type: valid_json, schema: {type: object}}
  panel:
    type: jury
    stop_on: sure
    strategy: {type: majority, tie: abstain}
    early_stop: true
    veto: [llm]
    judges:
      - &base {type: llm, criteria: Polite., model: "openai:a", scale: [1, 5]}
      - <<: *base
        model: {model: "ollama:b", temperature: 0}
        weight: 2
        examples: [{case: {output: Go away.}, reasoning: Rude., ruling: 1}]
  samples:
    type: repeat
    times: 3
    quorum: 1
    judge: *base
  person: {type: human}
"""


def full_in_python():
    base = LLMJudge("Polite.", model="openai:a", scale=(1, 5))
    other = LLMJudge(
        "Polite.",
        model={"model": "ollama:b", "temperature": 0},
        scale=(1, 5),
        examples=[{"case": {"output": "Go away."}, "reasoning": "Rude.", "ruling": 1}],
    )
    checks = [library.Contains(["café", "😀"]), library.ValidJson({"type": "object"})]
    rules = {"strategy": Majority(tie="abstain"), "early_stop": True, "veto": ["llm"]}
    stages = {
        "checks": Jury(checks, strategy=AtLeast(1)),
        "panel": Stage(Jury([base, other], weights={"llm-2": 2}, **rules), stop_on="sure"),
        "samples": Jury.repeat(base, 3, quorum=1),
        "person": HumanJudge(),
    }
    return Cascade(stages, name="quality")


SAVED = {
    "clean.yaml": FULL,
    "windows.yaml": "\ufeff" + FULL.replace("\n", "\r\n"),
    "utf16.yml": FULL.encode("utf-16"),
    "markers.yaml": f"# A comment\n---\n{FULL}---\n",
    "tabs.json": json.dumps({"$schema": "x", **yaml.safe_load(FULL)}, indent="\t"),
    "json-without-suffix": json.dumps(yaml.safe_load(FULL)),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_gives_the_jury_that_python_would(name):
    jury = load(write(SAVED[name], name))
    assert (jury.name, jury.settings()) == ("quality", full_in_python().settings())


def test_every_judge_of_the_library_has_a_type():
    classes = [each for each in vars(library).values() if isinstance(each, type)]
    judges = {each for each in classes if issubclass(each, Judge)} - {library.FunctionJudge}
    assert judges - {kind.build for kind in TYPES.values()} == set()


def test_a_lone_judge_is_seated_in_a_jury_of_one():
    assert passes(write(LEAF))
    assert list(load("jury.yaml").seats) == ["length"]


@pytest.mark.parametrize("word", ["no", "Yes", "off", "007", "2024-01-31", "12:30", "0x1F", ".nan"])
def test_what_yaml_would_turn_into_something_else_stays_text(word):
    jury = load(write(f"type: jury\njudges:\n  {word}:\n    type: equals\n    expected: {word}\n"))
    assert jury.seats[word].expected == word


def test_switches_numbers_and_keys_are_read_as_meant():
    assert load(write("{type: contains, negate: yes, ignore_case: off}")).settings() == (
        Jury([library.Contains(negate=True)]).settings()
    )
    number = load(write("{type: numeric_match, tolerance: 1e-3}")).seats["numeric_match"]
    assert number.tolerance == 0.001
    labelled = load(write("{type: llm, criteria: x, model: 'a:b', labels: {true: 1, no: 0}}"))
    assert labelled.seats["llm"].settings()["labels"] == {"true": 1, "no": 0}


SEATS = "type: jury\njudges:\n  - type: length\n    max: 5\n"
MODEL = "type: llm\ncriteria: x\n"
FAULTS = [
    ("", "line 1: The file is empty"),
    ("# nothing\n---\n", "line 1: The file is empty"),
    (f"{LEAF}\n---\n{LEAF}", "line 3: A second document"),
    (f"- {LEAF}", "line 1: Expected a judge, but found a list"),
    (SEATS + "    max: 6", "line 5: The key 'max' is already on line 4"),
    (SEATS + "\tmin: 1", "line 5: This line is indented with a tab"),
    (SEATS + "    mx: 1", "judges[0].mx: The type length has no key 'mx'. Did you mean 'max'"),
    (SEATS + "  - type: regx", "line 5, judges[1].type: Unknown type 'regx'. Did you mean 'regex'"),
    (SEATS + "  - type: regex", "line 5, judges[1]: The type regex needs the key `pattern`"),
    (SEATS + "  - max: 1", "line 5, judges[1]: The key `type` is missing"),
    (SEATS + "    unit: word", "judges[0].unit: Unknown value 'word'. Did you mean 'words'"),
    (SEATS + "    min: '1'",
     "line 5, judges[0].min: Expected a whole number, but found the string"),
    (SEATS + "    weight: 0", "line 5, judges[0].weight: Input should be greater than 0"),
    (SEATS + "    weight: 2\nweights: {length: 3}", "line 6, weights.length: This seat has a"),
    (SEATS + "    weight: 2\nstrategy: median", "line 6, strategy: The strategy median ignores"),
    (SEATS + "    stop_on: pass", "line 5, judges[0].stop_on: `stop_on` belongs on"),
    (SEATS + "weight: 2", "line 5, weight: `weight` belongs on"),
    (SEATS + "quorum: 3", "line 5, quorum: quorum is 3, but the jury has 1"),
    (SEATS + "veto: [lenght]", "line 5, veto: Unknown seat in veto 'lenght'. Did you mean"),
    (SEATS + "strategy: majorty", "Unknown strategy 'majorty'. Did you mean 'majority'"),
    (SEATS + "strategy: at_least", "line 5, strategy: The strategy at_least needs the key `k`"),
    (SEATS + "strategy: {type: median, treshold: 1}", "strategy.treshold: The strategy median"),
    ("type: jury\njudges: []", "line 2, judges: This can't be empty"),
    (f"type: jury\njudges: {LEAF}", "line 2, judges.type: Expected a list of judges"),
    (jury_of(*["{type: human, name: a}"] * 2), "line 1, judges: Two seats are named 'a'"),
    ("type: equals\nexpected: 1.10", "line 2, expected: Expected a string, but found 1.10. Put it"),
    ("type: contains\ntext:\n- a\n- true", "line 4, text[1]: Expected a string, but found true"),
    ("type: regex\npattern: #a", "line 2, pattern: Expected a string, but found nothing"),
    ("type: regex\npattern: [a-z]", "line 2, pattern: Expected a string, but found a list. Put it"),
    ('type: regex\npattern: "\\d"', "backslashes in single quotes"),
    ("type: regex\npattern: 'a\nname: b", "in what starts on line 2). Close the quote"),
    ("type: regex\npattern: '('", "'(' is not a regular expression"),
    ("type: llm\ncriteria: Note: this", "line 2: This is not valid YAML"),
    ("{type: llm, criteria: short, and kind}", "with a comma or a colon, quote the string"),
    (MODEL + "model: {name: a}", "line 3, model: This needs the key `model`"),
    (MODEL + "scale: [1]", "line 3, scale: This list is too short"),
    (MODEL + "examples:\n- {case: {}, reasoning: a, ruling: pass}", "line 4, examples[0].case: "),
    ("type: python\nfunction: checks.rule", "line 2, function: Expected module:attribute"),
    ("type: !!python/name:len ''", "line 1: Jury files have no YAML tags"),
    ("type: human\nquestion: a\x1bb", "line 2: YAML can't hold the control character '\\x1b'"),
    ("type: human\nquestion: {{ text }}", "line 2: A key must be a string"),
    ("type: human\nquestion: *bold", "line 2: There is no anchor &bold"),
    ("type: human\n<<: 1", "line 2: << merges mappings"),
    ("type: include\npath: gone.yaml", "line 2, path: "),
]  # fmt: skip


@pytest.mark.parametrize(("text", "said"), FAULTS, ids=[said[:40] for _, said in FAULTS])
def test_a_fault_is_one_line_with_its_place(text, said):
    message = fault(text)
    assert message.startswith("jury.yaml, line ")
    assert said in message
    assert message.isprintable()


def test_faults_in_json_have_their_lines_too():
    assert "a.json, line 3: This is not valid JSON" in fault('{\n"type": "human",\n x}', "a.json")
    assert "a.json, line 2: The key 'type'" in fault('{"type": "human",\n"type": 1}', "a.json")


def test_of_many_faults_the_first_is_reported():
    assert "line 2, text[0]: " in fault("type: contains\ntext: [" + "1," * 20_000 + "]")


def test_no_model_is_a_set_up_fault_with_a_place():
    assert re.match(r"jury.yaml, line 1.*No model was given", fault(MODEL, kind=SetupError))


def test_an_include_is_relative_to_its_file_and_takes_a_name_and_a_place():
    write(LEAF, "parts/short.yaml")
    seats = ["{type: include, path: short.yaml, weight: 3}", "{type: include, path: short.yaml}"]
    write(jury_of(*seats, more="name: old,"), "parts/panel.yaml")
    stage = "{type: include, path: parts/panel.yaml, name: new, stop_on: pass}"
    inner = Jury([library.Length(max=5)] * 2, weights={"length": 3}, name="new")
    loaded = load(write(f"{{type: cascade, stages: [{stage}]}}"))
    assert loaded.settings() == Cascade([Stage(inner, stop_on="pass")]).settings()


def test_a_fault_in_an_included_file_names_that_file():
    write("type: length\nmax: many", "part.yaml")
    assert "part.yaml, line 2, max: " in fault("{type: include, path: part.yaml}")


def nested(levels, inner=LEAF):
    return "{type: jury, judges: [" * levels + inner + "]}" * levels


def include(path):
    return f"{{type: include, path: {path}}}"


def repeat(times, judge=LEAF):
    return f"{{type: repeat, times: {times}, judge: {judge}}}"


def growing(first, step, levels):
    later = (f"k{n}: &k{n} " + step.replace("@", f"*k{n - 1}") for n in range(1, levels))
    return f"{{k0: &k0 {first}, {', '.join(later)}}}"


PAST_A_LIMIT = {
    "cycle": (include("ring.yaml"), "cycle: ring.yaml -> back.yaml -> ring.yaml"),
    "itself": (include("./jury.yaml"), "cycle: jury.yaml -> jury.yaml"),
    "17 levels": (nested(16), "at most 16 levels"),
    "17 levels in two files": (nested(8, include("eight.yaml")), "at most 16 levels"),
    "a long chain of includes": (include("link0.yaml"), "Includes nest at most"),
    "very deep": ("[" * 200_000, "nest at most 100 levels"),
    "deep through aliases": (growing("[]", "[@]", 200), "nest at most 100 levels"),
    "257 seats": (", ".join([LEAF] * 256), "at most 256 seats"),
    "repeats multiply": (repeat(16, repeat(16)), "at most 256 seats"),
    "a huge repeat": (repeat(10**30), "at most 256 seats"),
    "a large file": (LEAF + " " * 1_000_000, "1,000,000 bytes"),
    "aliases": (growing("[a]", "[@, @, @, @]", 40), "1,000,000 bytes"),
    "merge keys": (growing("{a: 1}", "{<<: [@, @, @, @]}", 40), "1,000,000 bytes"),
    "includes add up": (", ".join([include("large.yaml")] * 3), "1,000,000 bytes"),
    "a recursive alias": ("&me {type: jury, judges: [*me]}", "a cycle"),
    "a recursive merge": ("&me {<<: *me}", "a cycle"),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_a_limit_is_enforced_before_any_code_is_imported(name):
    write("raise SystemExit('imported')", "own_checks.py")
    write(include("back.yaml"), "ring.yaml")
    write(include("ring.yaml"), "back.yaml")
    write(nested(8), "eight.yaml")
    write(LEAF.ljust(400_000), "large.yaml")
    for number in range(40):
        write(include(f"link{number + 1}.yaml"), f"link{number}.yaml")
    seats, said = PAST_A_LIMIT[name]
    assert said in fault(jury_of(USES_RULE, seats))


@pytest.mark.parametrize("depth", [500, 100_000])
def test_very_deep_json_is_refused(depth):
    assert "nest at most" in fault('{"a":' * depth + "1" + "}" * depth, "deep.json")


def test_a_jury_just_within_the_limits_loads():
    assert max(len(path) for path, _ in load(write(nested(16))).walk()) == 16
    assert len(load(write(jury_of(*[LEAF] * 256))).seats) == 256
    assert load(write(LEAF.ljust(1_000_000))).seats


def test_code_comes_from_the_files_folder_and_then_the_current_one():
    before = list(sys.path)
    write(FAILS, "own_checks.py")
    write(PASSES, "beside/own_checks.py")
    assert passes(write(USES_RULE, "beside/jury.yaml"))
    assert not passes(write(USES_RULE, "alone/jury.yaml"))
    assert sys.path == before


@pytest.mark.parametrize(
    "layout",
    [
        {"own_checks.py": None},
        {"own_checks.py": "from own_base import rule", "own_base.py": None},
        {"own_checks/__init__.py": "from .inner import rule", "own_checks/inner.py": None},
        {"own_checks.py": "from own_folder.inner import rule", "own_folder/inner.py": None},
        {
            "own_checks.py": "import own_folder.inner\nrule = own_folder.inner.rule",
            "own_folder/inner.py": "import own_base as base\nrule = base.rule",
            "own_base.py": None,
        },
        {
            "own_checks.py": "import importlib\nrule = importlib.import_module('own_base').rule",
            "own_base.py": None,
        },
    ],
)
def test_modules_of_one_name_in_two_folders_are_kept_apart(layout):
    for folder, rule in {"a": PASSES, "b": FAILS}.items():
        write(USES_RULE, f"{folder}/jury.yaml")
        for name, source in layout.items():
            write(source or rule, f"{folder}/{name}")
    assert [passes(f"{folder}/jury.yaml") for folder in "abab"] == [True, False, True, False]
    both = load(write(jury_of(include("a/jury.yaml"), include("b/jury.yaml"))))
    assert [vote.status for vote in both.vote({"output": "x"}).individual] == ["pass", "fail"]
    assert "There is no module 'own_checks'" in fault(USES_RULE, "c/jury.yaml")


def test_a_namesake_takes_no_modules_place_and_has_its_own_neighbours():
    for folder, rule in {"a": PASSES, "b": FAILS}.items():
        write(rule, f"{folder}/own_base.py")
        write("from own_base import rule", f"{folder}/own_{folder}.py")
        write(f"{{type: python, function: 'own_{folder}:rule'}}", f"{folder}/jury.yaml")
    assert passes("a/jury.yaml")
    before = dict(sys.modules)
    assert not passes("b/jury.yaml")
    assert before.items() <= sys.modules.items()


OPTIONAL = "try:\n    from own_base import rule\nexcept ImportError:\n    rule = lambda case: False"


@pytest.mark.parametrize(
    ("module", "layout"),
    [
        ("own_checks", {"own_checks.py": OPTIONAL}),
        ("own_other", {"own_other.py": OPTIONAL}),
        ("own_other.inner", {"own_other/__init__.py": "", "own_other/inner.py": OPTIONAL}),
    ],
)
def test_a_folder_cannot_import_a_module_that_only_another_jury_has(module, layout):
    write(PASSES, "a/own_base.py")
    write(OPTIONAL, "a/own_checks.py")
    for name, source in layout.items():
        write(source, f"b/{name}")
    assert passes(write(USES_RULE, "a/jury.yaml"))
    assert not passes(write(USES_RULE.replace("own_checks", module), "b/jury.yaml"))


def test_a_module_of_the_current_folder_imports_each_jurys_own_modules():
    write("from own_base import rule", "own_checks.py")
    write(PASSES, "a/own_base.py")
    write(FAILS, "b/own_base.py")
    verdicts = [passes(write(USES_RULE, f"{folder}/jury.yaml")) for folder in "abab"]
    assert verdicts == [True, False, True, False]


def test_a_jury_file_hides_no_module_that_the_app_has_yet_to_import(monkeypatch):
    write(FAILS, "app/own_base.py")
    monkeypatch.syspath_prepend("app")
    write(PASSES, "a/own_base.py")
    write("from own_base import rule", "a/own_checks.py")
    assert passes(write(USES_RULE, "a/jury.yaml"))
    assert importlib.import_module("own_base").rule(None) is False


def test_other_threads_do_not_see_the_folder_of_a_jury_that_is_loading():
    write("", "a/own_base.py")
    source = """\
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
with ThreadPoolExecutor(1) as pool:
    is_hidden = find_spec("own_base") and not pool.submit(find_spec, "own_base").result()
rule = lambda case: bool(is_hidden)
"""
    write(source, "a/own_checks.py")
    assert passes(write(USES_RULE, "a/jury.yaml"))


def test_a_module_is_imported_once():
    write(PASSES, "own_checks.py")
    assert import_object("own_checks:rule") is import_object("own_checks.py:rule")


def test_a_module_named_like_one_in_use_is_refused():
    write(PASSES, "json.py")
    assert "Rename yours" in fault("{type: python, function: 'json:rule'}", kind=SetupError)


@pytest.mark.parametrize(
    ("source", "kind", "said"),
    [
        ("\nimport own_absent", SetupError, "own_checks.py, line 2: ModuleNotFoundError"),
        ("\ndef rule(:", SetupError, "own_checks.py, line 2: SyntaxError"),
        ("\n1 / 0", SetupError, "own_checks.py, line 2: ZeroDivisionError"),
        ("raise SystemExit(3)", SetupError, "own_checks.py, line 1: SystemExit"),
        ("def rules(case): ...", InputError, "Did you mean 'rules'?"),
        ("def rule(): ...", InputError, "must take one Case"),
        ("rule = 3", InputError, "3 is not a judge"),
    ],
)
def test_a_fault_in_the_users_module_names_both_places(source, kind, said):
    write(source, "own_checks.py")
    message = fault(USES_RULE, kind=kind)
    assert message.startswith("jury.yaml, line 1")
    assert said in message


def test_a_strategy_or_a_judge_can_be_made_in_python():
    source = (
        "from jurygraph.judges import Length\nrule = Length(max=5)\nnever = lambda votes: False"
    )
    write(source, "own_checks.py")
    seat = "{type: python, function: 'own_checks:rule', name: mine}"
    verdict = load(write(jury_of(seat, more="strategy: 'own_checks:never',"))).vote({"output": "x"})
    assert [(v.judge, v.status) for _, v in verdict.walk()] == [("jury", "fail"), ("mine", "pass")]
    assert import_object("own_checks:rule").name == "length"


def test_the_command_line_names_a_file_or_an_object():
    write(PASSES + "from jurygraph import Jury\njury = Jury([rule])\nsize = 3", "lib/own_checks.py")
    assert open_jury("lib/own_checks.py:jury") is import_object("lib/own_checks.py:jury")
    assert list(open_jury("lib/own_checks.py:rule").seats) == ["rule"]
    assert list(open_jury(write(LEAF)).seats) == ["length"]
    for reference, said in {
        "lib/own_checks.py:size": "Name a Jury",
        "lib/own_checks.py": "Name the jury in it",
        "C:gone.yaml": "does not exist",
    }.items():
        with pytest.raises(InputError, match=said):
            open_jury(reference)


def test_the_published_schema_is_current():
    fix = "Run: python -m jurygraph.jury_files.schema > docs/jury.schema.json"
    assert json.loads(PUBLISHED.read_text()) == json_schema(), fix


def test_the_schema_takes_a_good_file_and_refuses_bad_ones():
    jsonschema.Draft202012Validator.check_schema(schema := json_schema())
    validator = jsonschema.Draft202012Validator(schema)
    validator.validate(yaml.safe_load(FULL))
    for more in ["    mx: 1", "    stop_on: pass", "    weight: 0", "weight: 2", "strategy: x"]:
        assert not validator.is_valid(yaml.safe_load(SEATS + more)), more


@pytest.mark.parametrize(
    "keys",
    [
        "type: llm, model: '%s'",
        "type: llm, model: {model: '%s'}",
        "type: deliberation, models: ['%s']",
    ],
)
def test_a_local_model_file_is_looked_for_beside_the_jury_file(keys):
    def named(model):
        (seat,) = load(write(f"{{criteria: x, {keys % model}}}", "far/jury.yaml")).seats.values()
        return seat.called_models[0].name

    write("", "far/models/m.gguf")
    assert named("local:models/m.gguf") == f"local:{Path('far/models/m.gguf').resolve()}"
    for other in ["local:", "local:owner/repo/m.gguf", "openai:models/m.gguf"]:
        assert named(other) == other


@pytest.mark.parametrize(
    ("keys", "fix"),
    [
        ("model: {model: '', api_key: hunter2}", "has no name"),
        ("model: {model: 'openai:a', api_key:hunter2}", "space after `api_key:`"),
        ("model: 'openai:a', api_key:hunter2", "space after `api_key:`"),
    ],
)
def test_a_slip_beside_a_key_does_not_show_the_key(keys, fix):
    message = fault(f"{{type: llm, criteria: x, {keys}}}")
    assert fix in message
    assert "hunter2" not in message


def test_a_python_file_that_cannot_be_a_module_is_named():
    write(PASSES, "own_checks.v2.py")
    assert "Rename it" in fault("{type: python, function: 'own_checks.v2.py:rule'}")
    assert "does not exist" in fault(f"{{type: python, function: '{'a' * 300}.py:rule'}}")


def test_an_entailment_judge_is_read_and_described_without_its_model_being_loaded():
    jury = load(write("{type: entailment, model: some/name, threshold: 0.9, fail_below: 0.1}"))
    made = library.Entailment(model="some/name", threshold=0.9, fail_below=0.1)
    assert jury.seats["entailment"].settings() == made.settings()
    assert criteria_of(jury)["entailment"].startswith("Every claim in the output")
    assert "threshold" in fault("{type: entailment, threshold: 2}")


def test_a_classifiers_folder_is_found_beside_the_jury_file():
    for name in ("config.json", "tokenizer.json", "model.safetensors"):
        write("{}", f"juries/nli/{name}")
    jury = load(write("{type: entailment, model: nli}", "juries/jury.yaml"))
    assert Path(jury.seats["entailment"].model) == Path("juries/nli").resolve()
