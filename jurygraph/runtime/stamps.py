"""What a run writes into its state to say what it is about, and who is judging it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

from langchain_core.runnables import RunnableConfig, ensure_config
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.constants import START
from langgraph.types import StateUpdate

from jurygraph.core import identity
from jurygraph.core.case import Case
from jurygraph.core.errors import InputError, RefusedResume
from jurygraph.core.values import FORMAT, Json, check_format, digest
from jurygraph.runtime.checkpoints import Checkpoints, values_of

STANDING_KEY = "__jurygraph_standing_votes"


class Standing(NamedTuple):
    """Votes on their way to a run's first node, in a form that no client of a server can send."""

    votes: dict[tuple[str, ...], Json]


@dataclass(frozen=True, kw_only=True)
class Stamp:
    """A graph's first node `write`s it, and the others `check` it."""

    name: str | None = None
    """No setting, but it tells a changed jury from another one that has taken its place."""
    settings: Mapping[str, Any]
    models: Sequence[Any]
    inputs: tuple[str, ...]
    """The state keys that a caller gives."""
    result: str
    """The state key that is empty until the run has ended."""
    read: Callable[[Json], Json]
    """From those keys to all that the result depends on."""
    recognises: Callable[[Json, Json], bool] = lambda state, request: True
    """Whether a state in format 1, whose stamp names no subject, belongs to a request."""
    workspace: Callable[[Json], str | None] = lambda request: None
    more_workspaces: Callable[[Json], Sequence[str]] = lambda request: ()
    """For a pick, whose drafts may each have their own."""
    functions: Sequence[Callable[..., Any]] = ()
    """The user's own code, other than in models."""
    seats: Sequence[str] = ()
    """The path of each function's seat, which is empty for an author's."""
    writer: Literal["judges", "author"] | None = None
    """Who may change the workspace during the run."""
    read_case: Callable[[Any], Case] | None = None
    """For an outermost jury, whose calls hold their case's pictures. A review holds its own."""
    rejudging: Callable[[list[CheckpointTuple], Json, Collection[str]], Any] | None = None
    """For a jury that goes on after a change: which of the votes in its checkpoints stand."""
    adapts: bool = False
    """For a review that goes on after a change: its drafts stand, and its panel rejudges."""
    after_edits: Callable[[Sequence[Json]], Json | None] = lambda states: None
    """For a graph whose state doesn't keep its input: the input for a new start, if it was edited.
    It is given the state before any edit, and then each edit."""
    can_rejudge: bool = True
    """False for a pick, which no changed jury can take over."""
    blank: tuple[str, Json] | None = None
    """The last node, and the values that take back its result once the input has been edited."""
    redo: Callable[[Json, Json], StateUpdate | None] = lambda state, edits: None
    """For edits to something else that is judged: the update that has it judged again."""

    def record(self, config: RunnableConfig | None = None) -> Json:
        """The settings as they are kept, with the models that the config chooses, if any."""
        chosen = self.choices(config)
        return identity.record(self.settings, chosen) if chosen else self._fixed_record

    def choices(self, config: RunnableConfig | None) -> list[Any]:
        return [each.choice(ensure_config(config)) for each in self.models if each.is_configurable]

    def captured(self) -> dict[str, tuple[str, bool]]:
        """What the user's code closes over, which a node that runs again may have changed."""
        in_models = (function for model in self.models for function in model.functions)
        return identity.captured_keys([*self.functions, *in_models])

    @cached_property
    def _fixed_record(self) -> Json:
        return identity.record(self.settings)

    def write(self, given: Json) -> Json:
        stamp = {"format": FORMAT, "settings": self.record(), "subject": digest(self.read(given))}
        return stamp if self.name is None else stamp | {"name": self.name}

    def _is_named_in(self, kept: Json) -> bool:
        return bool(kept.get("name", self.name) == self.name)

    def check(self, kept: Json) -> None:
        """Refuse to go on from a checkpoint that a different jury, or a later release, wrote."""
        check_format(kept.get("format"), "This checkpoint", FORMAT)
        if not (self.adapts and self._is_named_in(kept)) and kept["settings"] != (
            now := self.record()
        ):
            refuse_changes(
                kept["settings"], now, "This thread", RefusedResume, can_rejudge=self.can_rejudge
            )

    def is_to_rejudge(self, state: Json, config: RunnableConfig) -> bool:
        """Whether this jury is to take over the unfinished run in `state`, as it has changed."""
        if not (self.rejudging and (kept := state.get("stamp"))) or state.get(self.result):
            return False
        check_format(kept.get("format"), "This checkpoint", FORMAT)
        has_changed = bool(identity.changes(kept["settings"], self.record(config)))
        if has_changed and not self._is_named_in(kept):
            raise of_another_name("This thread", kept["name"], self.name)
        return has_changed

    async def to_resume_from(
        self, thread: Checkpoints, saved: CheckpointTuple, config: RunnableConfig
    ) -> CheckpointTuple:
        """`saved`, unless a run was killed as it took another over, before its first node had kept
        the votes that stand. Then it is that other's last checkpoint."""
        if not self.rejudging:
            return saved
        is_input = saved.metadata.get("source") == "input"
        start = saved if is_input else await thread.load(saved.parent_config)
        if not (start and start.metadata.get("source") == "input"):
            return saved
        old, given = await thread.load(start.parent_config), values_of(start)[START]
        return old if old and self.takes_over(old, given, config) else saved

    def takes_over(self, old: CheckpointTuple, given: Json, config: RunnableConfig) -> bool:
        state = values_of(old)
        if _case_id(state) != _case_id(given):  # which `is_about` may overlook
            return False
        return self.is_about(state, given, config) and self.is_to_rejudge(state, config)

    async def standing(
        self,
        thread: Checkpoints,
        saved: CheckpointTuple,
        config: RunnableConfig,
        stale: Collection[str] = (),
    ) -> Standing:
        """`stale` names the seats whose data has changed. An empty name stands for them all."""
        assert self.rejudging is not None
        checkpoints = await thread.with_subgraphs(saved)
        return Standing(self.rejudging(checkpoints, self.record(config), stale))

    def given_in(self, state: Json) -> Json:
        return {key: state[key] for key in self.inputs if key in state}

    def is_about(self, state: Json, given: Json, config: RunnableConfig) -> bool:
        """Whether the run in `state` is what a call with this input and config would be."""
        kept, request = state.get("stamp") or {}, self.read(given)
        if (held := self.given_in(state)) and self.read(held) != request:
            return False
        # An unfinished run is refused instead, as someone may have answered it.
        if state.get(self.result) and kept:
            is_same = not identity.changes(kept["settings"], self.record(config))
            if not (is_same and self._is_named_in(kept)):
                return False
        if "subject" in kept:
            return bool(kept["subject"] == digest(request))
        return self.recognises(state, request)


def _case_id(state: Json) -> str:
    case = state.get("case")
    return str(case.get("id") if isinstance(case, Mapping) else getattr(case, "id", None))


def of_another_name(what: str, before: str, now: str | None) -> RefusedResume:
    return RefusedResume(
        f"{what} was started by {before!r}, so {now!r} can't rejudge it. If that is the same jury, "
        "give it its old name."
    )


def refuse_changes(
    before: Any,
    now: Any,
    what: str,
    kind: type[InputError] = InputError,
    *,
    can_rejudge: bool = True,
) -> None:
    if changes := identity.changes(before, now):
        more = f"; and {len(changes) - 8} more" if len(changes) > 8 else ""
        remedy = "Restore them to go on, or start a new run."
        if can_rejudge:
            remedy += (
                ' If it is unfinished, on_change="rejudge" (--on-change rejudge) asks its changed '
                "judges again."
            )
        raise kind(
            f"{what} was started under other settings: {'; '.join(changes[:8])}{more}. {remedy}"
        )
