"""Warnings that a model judge's verdicts may mean less than they seem to.

They are logged. Under `-W error`, `warnings.warn` would raise inside the judge, and a review
counts a judge's error as approval.
"""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from jurygraph.core.values import Json
from jurygraph.judges.base import Judge
from jurygraph.models.calling import Model
from jurygraph.models.local import ChatLocal
from jurygraph.models.local.fetch import DEFAULT
from jurygraph.models.resolving import members
from jurygraph.models.single import SingleModel

_log = logging.getLogger("jurygraph.judges")

_FINDING = "it passed 17 of 20 wrong answers"
_FIX = (
    "Name a stronger model with --model or model=. Or use an LLMJudge with ready-made criteria "
    "and no scale, or with three to five `examples`, and check it on labelled cases."
)


class Cautions:
    """What there is to say about one judge, and what has been said.

    `examples` is whether its models are shown any, and `metadata` the keys that it shows them.
    `as_measured` is for a pass or fail on the user's own criteria. Judges that share `said`
    don't repeat each other.
    """

    def __init__(
        self,
        models: Sequence[Model],
        *,
        examples: bool = False,
        metadata: Sequence[str] = (),
        as_measured: bool = False,
        said: set[str] | None = None,
    ) -> None:
        self.doubt = None if examples else _doubt(models, as_measured)
        self.keys = list(metadata)
        self._said = set() if said is None else said

    def hand_over(self, topic: str) -> bool:
        """Whether the topic concerns this judge. If so, the caller says it in the judge's place."""
        if topic not in (self.doubt, *self.keys):
            return False
        self._said.add(topic)
        return True

    def warn_once(self, name: str, metadata: Mapping[str, object]) -> None:
        """Say what hasn't been said yet. `metadata` is that of the case about to be judged."""
        if self.doubt and self.doubt not in self._said:
            self._said.add(self.doubt)
            _log.warning("%s: %s", _named([name]), self.doubt)
        for key in self.keys:
            if key not in self._said and _is_blank(metadata.get(key)):
                self._said.add(key)
                _warn_of_key([name], key, "a case has none", metadata)


def warn_before_run(jury: Judge, cases: Iterable[Json] = ()) -> None:
    """Say each thing once for the whole jury."""
    seats: dict[str, Cautions] = {
        "/".join(path) or judge.name: cautions
        for path, judge in jury.walk()
        if isinstance(cautions := getattr(judge, "model_cautions", None), Cautions)
    }

    def tell(topic: str) -> list[str]:
        """The seats that this is about, which then needn't repeat it at their first case."""
        return [name for name, each in seats.items() if each.hand_over(topic)]

    for doubt in dict.fromkeys(each.doubt for each in seats.values() if each.doubt):
        _log.warning("%s: %s", _named(tell(doubt)), doubt)

    keys = dict.fromkeys(key for each in seats.values() for key in each.keys)
    if not keys:
        return
    total, filled = 0, Counter[str]()
    for case in cases:
        total += 1
        filled.update(key for key, value in case["metadata"].items() if not _is_blank(value))
    for key in keys:
        if lacking := total - filled[key]:
            extent = f"it is missing from {lacking:,} of {total:,} cases"
            _warn_of_key(tell(key), key, extent if filled[key] else "no case has it", filled)


def _doubt(models: Sequence[Model], as_measured: bool) -> str | None:
    local = [name for model in models for each in model.alternatives for name in _local_names(each)]
    if not local:
        return None
    if as_measured and local == [DEFAULT]:
        return (
            "with your own criteria and no examples, the embedded model's verdicts are no better "
            f"than chance: {_FINDING}. {_FIX}"
        )
    return (
        "a local model rules with no examples. This setup is unmeasured, but as an LLMJudge "
        f"without examples the default embedded model was no better than chance: {_FINDING}. {_FIX}"
    )


def _local_names(model: SingleModel) -> list[str]:
    """Read from how the model was given, since building it can fail for want of a key."""
    source = model.source
    if isinstance(source, Mapping):
        provider, _, name = source["model"].partition(":")
        return [name.strip() or DEFAULT] if provider == "local" else []
    return [chat.model for chat in members(source) if isinstance(chat, ChatLocal)]


def _is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _warn_of_key(seats: Sequence[str], key: str, extent: str, present: Iterable[str]) -> None:
    others = ", ".join(repr(name) for name in present if name != key)
    _log.warning(
        "%s: the model should see the metadata %r, but %s, so it rules without. "
        "Add it to the cases (a review's have no metadata), or correct `metadata`.%s",
        _named(seats),
        key,
        extent,
        f" Keys found: {others:.200}." if others else "",
    )


def _named(seats: Sequence[str]) -> str:
    word = "Judge" if len(seats) == 1 else "Judges"
    return f"{word} {', '.join(map(repr, seats)):.200}"
