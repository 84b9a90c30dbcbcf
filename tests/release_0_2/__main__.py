"""Writes an example of everything that release 0.2 stores: `python -m tests.release_0_2`.

It writes `tests/fixtures/0.2`, or the folder that you name, and only if that doesn't exist.
Never write a released version's fixtures again: they stand for what its users have.
"""

import csv
import io
import json
import logging
import shutil
import sqlite3
import sys
from contextlib import chdir, closing
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver

from jurygraph import InputError, Paused, calibrate, cli, evaluate
from tests.release_0_2 import deciding, hashes, jobs, policies
from tests.release_0_2.seats import own_seats
from tests.servers import Fault
from tests.test_format_runs import hosted

OWN_CODE = '''\
from pathlib import Path


def short(case):
    return len(case.output) < 30


def answer(question):
    Path("asked.txt").touch()
    return "In Oslo."


def track(parcel: int) -> str:
    """Where a parcel was last scanned."""
    return "Last scanned on Monday."
'''
BY_COMMAND = "{type: cascade, stages: [{type: python, function: 'own.py:short'}, {type: human}]}\n"


def write_json(name, value):
    Path(name).write_text(json.dumps(value, indent=1) + "\n")


def write_inputs():
    Path("project").mkdir()
    Path("project/notes.txt").write_text("The parcel is in Oslo.\n")
    Path("own.py").write_text(OWN_CODE)
    Path("jury.yaml").write_text(hashes.JURY_FILE)
    Path("desk.yaml").write_text(BY_COMMAND)
    Path("questions.csv").write_text("id,input,language\nq1,Where is it?,en\n")


def write_results():
    options = {"task": jobs.app, "trials": 2, "store": "store.db", "run_id": "trials"}
    results = evaluate(jobs.panel(jobs.Models()), jobs.QUESTIONS, out="results.jsonl", **options)
    results.save("no-cases.jsonl", cases=False)
    lines = map(json.loads, Path("results.jsonl").read_bytes().splitlines())
    labels = [("fail", "Wrong city."), ("unsure", ""), ("pass", ""), ("", "")]
    # As the labelling page saves it, which takes a browser.
    with Path("labels.csv").open("w", encoding="utf-8-sig", newline="") as file:
        table = csv.writer(file, quoting=csv.QUOTE_ALL)
        table.writerow(["id", "trial", "label", "note", "hash"])
        for line, label in zip(lines, labels, strict=True):
            table.writerow([line["id"], line["trial"], *label, line["hashes"]["case"]])
    results.with_labels("labels.csv").save("labelled.jsonl")


def write_policies():
    Path("policies").mkdir()
    votes = evaluate(policies.recorded(), policies.simulated(300))
    rulings = {}
    for name, options in policies.OPTIONS.items():
        policy = calibrate(votes, **options)
        policy.save(f"policies/{name}.json")
        rulings[name] = policies.rulings(policy)
    write_json("rulings.json", rulings)


def write_runs():
    def stored(run_id):
        return {"store": "store.db", "run_id": run_id}

    jobs.panel(jobs.Models()).vote(jobs.CASE, **stored("voted"))
    jobs.graded(jobs.Models()).pick(jobs.DRAFTS, input="Where?", **stored("picked"))
    with pytest.raises(Paused):
        jobs.gate(jobs.Models()).vote(jobs.CASE, **stored("vote"))
    with pytest.raises(Paused):
        jobs.desk(jobs.Models()).pick(jobs.DRAFTS, input="Where?", **stored("pick"))
    with pytest.raises(Paused):
        jobs.review(jobs.Models()).run("Where?", **stored("review"))
    with pytest.raises(Paused):
        own_seats(jobs.Models()).vote({"output": "In Oslo."}, **stored("seats"))

    desk = jobs.desk(jobs.Models())
    assert evaluate(desk, jobs.QUESTIONS, task=jobs.app, trials=2, **stored("task")).waiting == 2
    first, _ = evaluate(desk, jobs.IN_PROJECT, **stored("files")).questions
    evaluate(desk, jobs.IN_PROJECT, answers={first.id: "fail"}, **stored("files"))


def write_decisions():
    request = {"question": deciding.CHAT, **deciding.REQUEST}
    decision = deciding.jury(deciding.model()).decide(**request)
    write_json("decision.json", decision.to_dict())
    blind = deciding.jury(deciding.model(), rounds=0)
    again = blind.reconsider(decision, evidence={"call": "They can wait."})
    write_json("reconsidered.json", again.to_dict())

    stopping = deciding.jury(deciding.stopping_model())
    with pytest.raises(InputError, match="Stopped"):
        stopping.decide(**request, store="store.db", run_id="investigation")
    with SqliteSaver.from_conn_string("threads.db") as saver:
        app = deciding.app(deciding.stopping_model(), saver)
        with pytest.raises(InputError, match="Stopped"):
            app.invoke({"messages": deciding.CHAT}, jobs.thread("decide"))


def run_unfinished(command):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", ["jurygraph", *command.split(), "--store", "command.db"])
        patch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO()))
        patch.setattr(sys, "stdout", said := io.TextIOWrapper(io.BytesIO(), write_through=True))
        patch.setattr(sys, "stderr", said)
        with pytest.raises(SystemExit):
            cli.main()
    assert b"jurygraph resume" in said.buffer.getvalue(), said.buffer.getvalue()


def write_commands():
    run_unfinished(
        "judge desk.yaml questions.csv --task own.py:answer --trials 2 "
        "--by language --out out.jsonl"
    )
    for name in ("asked.txt", "out.jsonl"):
        Path(name).unlink(missing_ok=True)
    with hosted() as server:
        server.script(Fault(401))
        run_unfinished(
            "decide Which? --option Wait --option Resend --rubric cost --rubric speed "
            "--juror driver --juror clerk --juror buyer --model openai:m "
            "--tools own.py:track --rounds 0 --max-steps 3"
        )
    # The only edit to what was stored: a command's folder is absolute, and the tests' is another.
    with closing(sqlite3.connect("command.db")) as database, database:
        moved = "CAST(replace(CAST(value AS TEXT), ?, '.') AS BLOB)"
        edit = f"UPDATE store SET value = {moved} WHERE prefix = 'jurygraph.commands'"
        assert database.execute(edit, [str(Path.cwd())]).rowcount == 2


def write_threads():
    with SqliteSaver.from_conn_string("threads.db") as saver:
        for name, app in jobs.threads(jobs.Models(), saver).items():
            given = {"messages": ["Where?"]} if name in ("middleware", "guard") else {"limit": 9}
            assert "__interrupt__" in app.invoke(given, jobs.thread(name))


def write_hashes():
    kinds = (hashes.fingerprints, hashes.stored_keys)
    write_json("hashes.json", {kind.__name__: kind() for kind in kinds})


def tidy():
    shutil.rmtree("__pycache__", ignore_errors=True)
    for path in Path().glob("*.db"):
        with closing(sqlite3.connect(path)) as database:
            database.execute("VACUUM")
    folders = [Path.cwd(), Path(sys.prefix), Path(__file__).parents[2]]
    for path in filter(Path.is_file, Path().rglob("*")):
        assert not any(bytes(folder) in path.read_bytes() for folder in folders), path


def main(target):
    if target.exists():
        sys.exit(f"{target} exists. If its version isn't released yet, delete it and run again.")
    with TemporaryDirectory() as scratch:
        with chdir(scratch):
            write_inputs()
            write_results()
            write_policies()
            write_runs()
            write_decisions()
            write_commands()
            write_threads()
            write_hashes()
            tidy()
        shutil.copytree(scratch, target)


if __name__ == "__main__":
    logging.disable()  # a model is down and runs crash, all on purpose
    main(Path(sys.argv[1]) if sys.argv[1:] else jobs.FIXTURES)
