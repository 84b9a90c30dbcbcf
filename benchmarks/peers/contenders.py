"""The same work in each library: every case before three model judges, with a majority vote.

`python contenders.py NAME MODEL CASES IN_FLIGHT GC_THRESHOLD` prints its figures as JSON. Each
function returns the one that is timed, and gets one small untimed run first, to leave start-up out.
"""

import asyncio
import gc
import json
import resource
import sys
import time
from functools import partial
from typing import Literal

CRITERIA = [
    "Every claim in the output is supported by the context.",
    "The output answers the question.",
    "The output is clear and complete.",
]
CONTEXT = "Orders ship within two working days. Returns are free for thirty days. " * 6
LOOP = asyncio.new_event_loop()


def make_cases(count, tag):
    return [
        {
            "input": f"When will order {tag}-{number} ship?",
            "context": CONTEXT,
            "output": f"Order {tag}-{number} ships in two working days. {'GOOD' * (number % 2)}",
        }
        for number in range(count)
    ]


def make_jury(model, **options):
    from jurygraph import Jury, LLMJudge

    return Jury([LLMJudge(text, model=f"openai:{model}") for text in CRITERIA], **options)


def jurygraph(model, in_flight, *, sync=False):
    from jurygraph import aevaluate, evaluate

    jury = make_jury(model)
    options = {"store": "runs.db", "out": "results.jsonl", "concurrency": in_flight}
    if sync:
        return lambda cases: evaluate(jury, cases, **options).judged
    return lambda cases: LOOP.run_until_complete(aevaluate(jury, cases, **options)).judged


def by_hand(ask, in_flight):
    """The loop that a user writes around a library that has no runner of its own."""
    slots = asyncio.Semaphore(in_flight)

    async def vote(criteria, case):
        async with slots:
            return await ask(criteria, case)

    async def judge(case):
        return sum(await asyncio.gather(*(vote(text, case) for text in CRITERIA))) >= 2

    async def run(cases):
        return len(await asyncio.gather(*map(judge, cases)))

    return lambda cases: LOOP.run_until_complete(run(cases))


def langchain(model, in_flight, *, plain=False):
    """With a pydantic class as the schema, or `plain` JSON Schema, which costs the least."""
    from langchain_openai import ChatOpenAI
    from pydantic import BaseModel

    class Ruling(BaseModel):
        reasoning: str
        verdict: Literal["pass", "fail", "abstain"]

    schema = Ruling.model_json_schema() if plain else Ruling
    chat = ChatOpenAI(model=model).with_structured_output(schema)

    async def ask(criteria, case):
        shown = "\n".join(f"{field}: {text}" for field, text in case.items())
        ruling = await chat.ainvoke([("system", criteria), ("human", shown)])
        return dict(ruling)["verdict"] == "pass"

    return by_hand(ask, in_flight)


def openevals(model, in_flight):
    from langchain_openai import ChatOpenAI
    from openevals.llm import create_async_llm_as_judge

    chat, fields = ChatOpenAI(model=model), "\n{inputs}\n{context}\n{outputs}"
    judges = {
        text: create_async_llm_as_judge(prompt=text + fields, judge=chat) for text in CRITERIA
    }

    async def ask(criteria, case):
        shown = {"inputs": case["input"], "context": case["context"], "outputs": case["output"]}
        return (await judges[criteria](**shown))["score"]

    return by_hand(ask, in_flight)


def inspect_ai(model, in_flight):
    from inspect_ai import Task, eval
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ModelOutput
    from inspect_ai.scorer import model_graded_qa, multi_scorer
    from inspect_ai.solver import solver

    @solver
    def recorded():
        async def solve(state, generate):
            state.output = ModelOutput.from_content("recorded", state.metadata["output"])
            return state

        return solve

    def run(cases):
        fields = "\n{question}\n{criterion}\n{answer}\n{instructions}"
        judges = [model_graded_qa(template=text + fields) for text in CRITERIA]
        samples = [
            Sample(case["input"], target=case["context"], metadata={"output": case["output"]})
            for case in cases
        ]
        (log,) = eval(
            Task(samples, solver=recorded(), scorer=multi_scorer(judges, "mode")),
            model=f"openai/{model}",
            model_args={"responses_api": False},
            max_connections=in_flight,
            display="none",
            log_dir="logs",
        )
        return log.results.completed_samples

    return run


CONTENDERS = {
    "jurygraph": jurygraph,
    "jurygraph-sync": partial(jurygraph, sync=True),
    "langchain": langchain,
    "langchain-plain": partial(langchain, plain=True),
    "openevals": openevals,
    "inspect-ai": inspect_ai,
}

if __name__ == "__main__":
    name, model, count, in_flight, threshold = *sys.argv[1:3], *map(int, sys.argv[3:])
    gc.set_threshold(threshold)
    run = CONTENDERS[name](model, in_flight)
    run(make_cases(1, "warm"))
    cases = make_cases(count, "timed")
    cpu, clock = time.process_time(), time.perf_counter()
    judged = run(cases)
    cpu, clock = time.process_time() - cpu, time.perf_counter() - clock
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
    print(json.dumps({"judged": judged, "cpu": cpu, "seconds": clock, "megabytes": megabytes}))
