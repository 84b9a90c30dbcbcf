"""Plain JSON: the one form in which values are checkpointed, stored and compared."""

import hashlib
import json
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError
from pydantic_core import PydanticSerializationError, from_json, to_json

from jurygraph.core.errors import InputError, explain

Json = dict[str, Any]
"""A JSON object."""

FORMAT = 1
"""The version of what we store: records in a store, checkpoints and result files."""


def check_format(found: object, what: str, known: int = FORMAT) -> None:
    """Refuse what a later release wrote, rather than misread it."""
    if found != known:
        raise InputError(
            f"{what} has format {found}, and this jurygraph reads format {known}. "
            "Upgrade jurygraph to open it."
        )


def fix_surrogates(text: str) -> str:
    """Replace half a surrogate pair, which JSON can spell but no file or database can hold."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def plain(value: object) -> Any:
    """A copy made of JSON's types alone. NaN becomes None, and any other object its `str`."""
    try:
        return from_json(to_json(value, fallback=str, inf_nan_mode="null"))
    except PydanticSerializationError:  # half a surrogate pair, or bytes that aren't text
        repaired = fix_surrogates(json.dumps(value, ensure_ascii=False, default=str))
        return json.loads(repaired, parse_constant=lambda _: None)


@lru_cache(maxsize=1024)
def fold(name: object) -> str:
    """`Ground Truth`, `ground_truth` and `groundTruth` are one name."""
    return re.sub(r"[\s_\-\ufeff\u200b]", "", str(name)).casefold()


def digest(*values: object) -> str:
    """A hash of JSON values that is the same in every process. Any other is a `TypeError`."""
    text = json.dumps(values, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def differences(old: object, new: object, place: str = "") -> list[str]:
    """Where two JSON values differ, one short line each."""
    if old == new:
        return []
    if not (isinstance(old, Mapping) and isinstance(new, Mapping)):
        was, now = repr(old), repr(new)
        alike = next((at for at, char in enumerate(was) if char != now[at : at + 1]), len(was))
        if alike >= 80:
            was, now = f"…{was[alike - 30 :]}", f"…{now[alike - 30 :]}"
        return [f"{place} was {was:.80} and is now {now:.80}"]
    found = []
    for key in {**old, **new}:
        inner = f"{place}.{key}" if place else key
        if key in old and key in new:
            found += differences(old[key], new[key], inner)
        else:
            found.append(f"{inner} was {'removed' if key in old else 'added'}")
    return found


Text = Annotated[str, AfterValidator(fix_surrogates)]
Metadata = Annotated[Json, BeforeValidator(lambda value: plain(value) if value else {})]


class Value(BaseModel):
    """A frozen pydantic model that refuses unknown fields and complains with `InputError`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def __init__(self, /, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            raise InputError(f"Invalid {type(self).__name__}: {explain(error)}") from None

    # Tells pydantic that validating a nested value needn't go through `__init__`.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    @classmethod
    def of(cls, value: object) -> Self:
        """Take an instance as it is, or build one from a mapping of its fields."""
        if isinstance(value, cls):
            return value
        if isinstance(value, Mapping):
            return cls(**{str(key): item for key, item in value.items()})
        raise InputError(
            f"Expected a {cls.__name__} or a mapping of its fields, not {value!r:.80}."
        )

    def to_dict(self) -> Json:
        """This value as plain JSON."""
        return self.model_dump(mode="json")
