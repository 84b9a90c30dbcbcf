"""What a result depends on besides its input: the workspace's files, and what code closes over."""

from collections.abc import Sequence

from jurygraph.core.values import Json, digest
from jurygraph.core.workspaces import Files, changed_file, files_in, note_judges_work
from jurygraph.runtime.bridge import in_thread
from jurygraph.runtime.stamps import Stamp

_judges_own: set[str] = set()
"""What judges close over and have been seen to change themselves, such as a list of calls."""


class Surroundings:
    """As they are at the start of one call of a graph."""

    def __init__(self, stamp: Stamp, files: dict[str, Files]) -> None:
        self._stamp, self._files = stamp, files
        self.workspace = next(iter(files), None)
        self._captured = stamp.captured()

    @classmethod
    async def of(cls, stamp: Stamp, given: Json) -> "Surroundings":
        workspaces = filter(None, [stamp.workspace(given), *stamp.more_workspaces(given)])
        return cls(stamp, {each: await in_thread(files_in, each) for each in workspaces})

    @property
    def values_key(self) -> str:
        """A hash of all closed-over data, for a call that is killed before it can keep more."""
        return digest(self._captured)

    @property
    def files_key(self) -> str | None:
        """The same for the files, if the run changes none."""
        return digest(self._files) if self._files and not self._stamp.writer else None

    def values(self) -> dict[str, str]:
        """The hashes of the closed-over data that this call has left as it was."""
        now, values = self._stamp.captured(), {}
        for name, (hashed, is_written) in self._captured.items():
            if now.get(name) == (hashed, is_written):
                values[name] = hashed
            elif is_written:
                _judges_own.add(name)
        return values

    async def record(self) -> Json | None:
        """What to keep as the call ends, if there is anything."""
        values = self.values()
        files, *more = [await self._versions(each) for each in self._files] or [[{}]]
        record: Json = {"files": files, "values": values, "seats": list(self._stamp.seats)}
        if more:
            record["more_files"] = more
        return record if self.workspace or values else None

    async def _versions(self, workspace: str) -> list[Files]:
        """Those of its files that the result holds for."""
        before = self._files[workspace]
        if self._stamp.writer == "judges":
            return [before, await in_thread(note_judges_work, workspace, before)]
        if self._stamp.writer == "author":  # the panel has a record of its own
            return [await in_thread(files_in, workspace)]
        return [before]

    def changed_file(self, record: Json) -> str | None:
        judged = [record["files"], *record.get("more_files", ())]
        for (workspace, now), versions in zip(self._files.items(), judged, strict=False):
            if file := changed_file(workspace, versions, now):
                return f"{file} in {workspace}"
        return None

    def changed_values(self, record: Json) -> list[str]:
        return [
            name.rpartition("#")[0]
            for name in sorted(record["values"].keys() - _judges_own)
            if name not in self._captured or self._captured[name][0] != record["values"][name]
        ]

    def changed_seats(self, record: Json) -> set[str]:
        """Whose data has changed, by their paths. An empty one is for code that is no seat's."""
        now = {_at_seat(name, self._stamp.seats): kept[0] for name, kept in self._captured.items()}
        then = {
            _at_seat(name, record.get("seats", ())): hashed
            for name, hashed in record["values"].items()
            if name not in _judges_own
        }
        return {key[0] for key, hashed in then.items() if now.get(key) != hashed}


def _at_seat(name: str, seats: Sequence[str]) -> tuple[str, str]:
    """A function's number changes when a seat is added before it, and its seat's path doesn't."""
    part, _, number = name.rpartition("#")
    seat = seats[int(number)] if int(number) < len(seats) else ""
    return seat, part if seat else name
