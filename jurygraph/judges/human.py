"""A person as a judge."""

from collections.abc import Mapping
from dataclasses import replace

from langgraph.types import interrupt

from jurygraph.core.case import Case, read_label
from jurygraph.core.checks import NonBlank, checked
from jurygraph.core.errors import InputError
from jurygraph.core.identity import case_fields, files_key, question_key
from jurygraph.core.images import by_key
from jurygraph.core.judgment import Judgment
from jurygraph.core.values import Json
from jurygraph.core.workspaces import files_in
from jurygraph.judges.base import Judge
from jurygraph.runtime.bridge import in_thread
from jurygraph.runtime.context import CallSite, DatasetRun, RunContext
from jurygraph.runtime.user_code import built_in


class HumanJudge(Judge):
    """Pauses the run until a person answers `question`, through a LangGraph interrupt.

    The answer is `{"passed": True, "reasoning": "…"}`, optionally with a `score`; or just
    `True`, `"fail"` or `"abstain"`. Anything else is asked for again.
    """

    volatile = False
    scored = False

    @checked
    def __init__(
        self, question: NonBlank = "Does the output pass?", *, name: str | None = None
    ) -> None:
        super().__init__(name=name, timeout=None)
        self.question = question

    def settings(self) -> Json:
        return {"type": "human", "question": self.question}

    @built_in
    async def assess(self, case: Case) -> Judgment:
        site = CallSite.current()
        if not site.path:
            raise InputError("A HumanJudge needs a jury to pause: Jury([HumanJudge()]).")
        asked: Json = {
            "judge": "/".join(site.path),
            "text": self.question,
            "case": by_key(case) if _has_its_pictures(site) else case.to_dict(),
            "votes": list(site.earlier),
        }
        if site.run.dataset:
            # A data set run has no checkpoints. The answer will be in the store, under this id.
            *earlier, asked["id"] = await _question_ids(case, site, site.run.dataset)
            if (answer := await _answer_to(asked["id"], earlier, site.run)) is not None:
                return read_answer(answer)
        while True:
            try:
                with replace(site, question=asked).entered():
                    return read_answer(interrupt(asked))
            except InputError as error:
                asked = {**asked, "problem": str(error)}


def _has_its_pictures(site: CallSite) -> bool:
    """Whether the run can put the pictures back into a question, as one in a store can. It knows
    nothing of the case that a judge puts to a jury of its own, whose seat is a second step."""
    return bool(site.run.run_id or site.run.dataset) and site.seat.count("/") == 1


async def _question_ids(case: Case, site: CallSite, dataset: DatasetRun) -> list[str]:
    """One for each edition that the workspace has had in this run."""
    fields = case_fields(case)
    editions = dataset.editions.get(path := fields["workspace"])
    if editions is None and path and site.run.answers:  # a judge's own jury, unseen by the run
        editions = [files_key(path, await in_thread(files_in, path))]
    return [question_key(site.seat, "/".join(site.path), fields, at) for at in editions or [""]]


async def _answer_to(question: str, earlier: list[str], run: RunContext) -> object:
    """The latest stored answer that holds. Otherwise the store is told that one is awaited."""
    if run.answers is None:
        return None
    records = [await run.answers.recall(each) for each in (question, *reversed(earlier))]
    for kept in records:
        if kept and "answer" in kept and kept["time"] >= run.since:
            return kept["answer"]
    kept = records[0]
    # A blind write could wipe out an answer that another process has just kept.
    if kept is None or "answer" in kept:
        await run.answers.keep(question, {"replaces": kept["time"] if kept else 0})
    return None


def read_answer(answer: object) -> Judgment:
    """A person's answer as a judgment, or `InputError`."""
    fields = answer
    if isinstance(answer, str | bool):
        word = str(answer).strip().casefold()
        fields = {"status": read_label(word) or word}
    try:
        judgment = Judgment.of(fields) if isinstance(fields, Mapping | Judgment) else None
    except InputError:
        judgment = None
    if judgment is None or judgment.status == "error":
        raise InputError(
            f"{answer!r:.80} is not an answer. Give "
            '{"passed": true or false, "reasoning": "…"}, or "pass", "fail" or "abstain".'
        )
    return judgment
