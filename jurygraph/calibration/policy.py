"""A policy as users hold it: saved, read, replayed and reported.

The reports are imported where they are used, as a jury that only follows a policy needs none.
"""

import json
import logging
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from jurygraph.analysis.diagnosis import Diagnosis
from jurygraph.core.errors import InputError
from jurygraph.core.judgment import Cause, Verdict
from jurygraph.core.values import check_format
from jurygraph.datasets.votes import Record, VoteSource, read_votes
from jurygraph.datasets.writing import PathLike, replacing
from jurygraph.voting.calibrated import PolicyRules
from jurygraph.voting.policy import POLICY_FORMAT, FittedPolicy

_MOST_BYTES = 1_000_000
_log = logging.getLogger(__name__)


class Policy(FittedPolicy):
    """Whom to ask, in what order, how to weigh their votes, and when to stop.

    `calibrate` fits one. It asks its `judges` in turn until more would add less than `min_gain`
    of accuracy for a unit of cost, and decides if either outcome has `min_probability`.
    A pass also takes `min_pass_probability`, if it has one. `intercepts` add to the log-odds of
    a case by the value that its metadata has under `by`.
    Before them it asks the `required` seats, and passes no case unless each of those does.
    `seats` has every judge seen at the fit, with its fingerprint where that was known.

    >>> calibrate("votes.csv").save("policy.json")
    >>> Jury(judges, strategy=Policy.load("policy.json"))
    """

    # With None in its type, every use of a policy straight from `calibrate` would need a check.
    @cached_property
    def diagnosis(self) -> Diagnosis | Any:
        """The `Diagnosis` of the votes that it was fitted on. A saved policy has None."""
        return None

    def replay(self, votes: VoteSource) -> list[Verdict]:
        """One verdict for each row of recorded votes, just as a jury would have given it.

        `votes` is whatever `calibrate` takes, with or without labels.
        """
        recorded = read_votes(votes, by=self.by, judges=self.seats)
        if self.by and not any(record.slice for record in recorded.records):
            _log.warning("No row has a %r, so none gets its slice's intercept.", self.by)
        rules = PolicyRules(list(recorded.seats), self)
        rules.check_unchanged({seat: recorded.seats[seat] for seat in self.order})
        return [_replayed(rules.for_slice(record.slice), record) for record in recorded.records]

    def save(self, path: PathLike) -> None:
        """Write the policy as JSON."""
        self.check_fitted()
        with replacing(path) as file:
            print(json.dumps(self.to_dict(), indent=2, ensure_ascii=False), file=file)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a policy that `save` wrote. It needs neither NumPy nor SciPy."""
        try:
            with Path(path).expanduser().open("rb") as file:
                data = file.read(_MOST_BYTES + 1)
            if len(data) > _MOST_BYTES:
                raise ValueError("it is over 1 MB")
            fields = json.loads(data)
            if not (isinstance(fields, dict) and "format" in fields):
                raise ValueError("it has no format")
        except OSError as error:
            raise InputError(f"{path} can't be read ({error.strerror}). Check the path.") from None
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{path} is not a policy ({error!s:.100}). Make one with `jurygraph calibrate`."
            ) from None
        check_format(fields["format"], f"The policy {path}", POLICY_FORMAT)
        try:
            return cls.of(fields)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def report(self, path: PathLike) -> None:
        """Write the policy and its diagnosis as one HTML page, which needs no network."""
        from jurygraph.reports.calibration import write_page

        write_page(path, self, self.diagnosis)

    def __repr__(self) -> str:
        if not self.judges:
            return f"Policy(abstains on every case: {self.note})"
        shown: dict[str, object] = {"required": list(self.required), "by": self.by}
        if proof := self.certificate:
            shown |= {"max_error": proof.max_error, "max_false_pass": proof.max_false_pass}
        options = "".join(f", {name}={value!r}" for name, value in shown.items() if value)
        return f"Policy(order={self.order}{options})"

    def __str__(self) -> str:
        from jurygraph.reports.calibration import as_text

        return as_text(self, self.diagnosis)

    def _repr_html_(self) -> str:
        from jurygraph.reports.calibration import as_html

        return as_html(self, self.diagnosis)


def _replayed(rules: PolicyRules, record: Record) -> Verdict:
    verdict = rules.verdict("policy", record.votes)
    about = {"id": record.id, "label": record.label, **rules.slice_metadata()}
    changes: dict[str, object] = {"metadata": about}
    if needed := rules.next_seats(record.votes):
        message = f"The policy needs the vote of {needed[0]!r}, who wasn't asked about this case."
        changes |= {
            "status": "error",
            "error": Cause(kind="not_recorded", message=message),
            "reasoning": message,
            "score": None,
            "degraded": False,
        }
    return verdict.model_copy(update=changes)
