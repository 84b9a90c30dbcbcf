"""The decisions that release 0.2 stored open whole, and its stopped ones repeat no call."""

import json
from pathlib import Path

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver

from jurygraph import Decision, Store, tally
from tests.release_0_2 import deciding, jobs
from tests.servers import Reply
from tests.test_format_runs import hosted

STILL_TO_ASK = 3 + 3 + 1
"""The jurors' opinions, their responses, and the foreman's wording."""


def read(name):
    return json.loads(Path(name).read_bytes())


@pytest.mark.parametrize("name", ["decision.json", "reconsidered.json"])
def test_a_decision_opens_whole_and_is_counted_as_it_was(name):
    stored = read(name)
    assert jobs.lost(stored, Decision.of(stored).to_dict()) == []
    assert jobs.lost(stored["record"]["tally"], tally(stored["record"]["votes"]).to_dict()) == []


def test_a_decision_has_its_private_evidence_lookups_and_quotations():
    record = Decision.of(read("decision.json")).record
    inventor, reader, holder = record.jurors
    assert (record.frame.private, holder.evidence) == (["depot"], ["depot"])
    assert [each.arguments["parcel"] for each in reader.lookups] == [7, 8]
    assert reader.opinion.quotes[0].source.startswith("track")
    assert (inventor.opinion.quotes[0].source, inventor.opinion.grade) == (None, "D")
    assert reader.responses[0].new_quote == deciding.FACT


def test_a_saved_decision_can_be_reconsidered():
    stored = read("reconsidered.json")["record"]["frame"]
    blind = deciding.jury(deciding.model(), rounds=0)
    again = blind.reconsider(read("decision.json"), evidence={"call": "They can wait."})
    assert jobs.lost(stored, again.record.frame.to_dict()) == []
    assert (again.record.frame.earlier.added, again.record.rounds) == (["call"], 0)


def test_a_deliberation_that_stopped_in_mid_investigation_goes_on():
    model = deciding.model()
    decision = deciding.jury(model).resume("investigation", store="store.db")
    assert (len(model.calls), jobs.RAN) == (STILL_TO_ASK, [])
    assert jobs.lost(read("decision.json")["record"]["votes"], decision.record.votes) == []
    assert decision.record.jurors[0].lookups[1].result == "Last scanned on Monday."


def test_one_that_stopped_in_a_users_thread_goes_on():
    model = deciding.model()
    with SqliteSaver.from_conn_string("threads.db") as saver:
        state = deciding.app(model, saver).invoke(None, jobs.thread("decide"))
    assert (state["decision"]["choice"], len(model.calls), jobs.RAN) == ("Resend", STILL_TO_ASK, [])


def test_the_command_line_resumes_one_with_its_tools_and_rounds(cli):
    with Store("command.db") as store:
        (run,) = store.runs(status="stopped")
    with hosted() as server:
        server.script(*[Reply(tools={"give_opinion": deciding.OPINION})] * 3, {"reasons": ["So."]})
        code, out, _ = cli("resume", run.id, "--store", "command.db", "--json")
    assert (code, json.loads(out)["choice"], len(server.requests)) == (0, "Wait", 4)
    offered = {tool["function"]["name"] for tool in server.requests[0].body["tools"]}
    assert offered == {"track", "give_opinion"}
