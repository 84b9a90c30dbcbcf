"""A data set run's progress on standard error: a live bar in a terminal, a few lines in a log."""

import sys
import time
from collections import Counter
from collections.abc import Iterable
from typing import Any

from rich.console import RenderableType
from rich.file_proxy import FileProxy
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Column
from rich.text import Text

from jurygraph.cli.common import console, say
from jurygraph.reports.text import count, one_line

_LOG_EVERY = 15.0


class _Stderr(FileProxy):
    """Holds back a line that redraws itself, as a download's bar does. Rich would print each."""

    redrawn = ""

    def write(self, text: str) -> int:
        if text.startswith("\r") and "\n" not in text:
            self.redrawn = text.strip()
        elif text:
            finished, self.redrawn = self.redrawn, ""
            super().write(finished + text)
        return len(text)


class RunProgress(Progress):
    """Call it with each event of `evaluate`."""

    def __init__(self) -> None:
        self._statuses: Counter[str] = Counter()
        self._at_work: Counter[str] = Counter()
        self._logged = time.monotonic()
        screen = console(stderr=True)
        self._stderr = _Stderr(screen, sys.stderr)
        super().__init__(
            BarColumn(bar_width=20),
            MofNCompleteColumn(),
            TimeRemainingColumn(),
            TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True)),
            console=screen,
            transient=True,
            refresh_per_second=4,
            disable=not screen.is_terminal,
        )

    def start(self) -> None:
        super().start()
        if isinstance(sys.stderr, FileProxy):  # rich puts the real one back when it stops
            sys.stderr = self._stderr

    def get_renderables(self) -> Iterable[RenderableType]:
        if self._stderr.redrawn:
            yield Text(one_line(self._stderr.redrawn), no_wrap=True)
        yield from super().get_renderables()

    def __call__(self, event: dict[str, Any]) -> None:
        kind = event["event"]
        if kind == "run_started":
            verb = "Going on with" if event["resumed"] else "Starting"
            trials = event.get("trials", 1)
            each = f", {trials} trials of each" if trials > 1 else ""
            say(f"{verb} run {event['run_id']}: {count(event['total'] // trials, 'case')}{each}.")
            self.add_task("", total=event["total"])
        elif kind in ("judge_started", "judge_finished"):
            self._at_work[event["judge"]] += 1 if kind == "judge_started" else -1
        elif kind == "case_finished":
            self._statuses[event["status"]] += 1
        if not self.disable:
            busy = ", ".join(judge for judge, number in self._at_work.items() if number > 0)
            words = one_line(" | ".join(filter(None, [self._counts(), busy and f"asking {busy}"])))
            self.update(self.task_ids[0], completed=self._statuses.total(), description=words)
        elif kind == "case_finished" and time.monotonic() - self._logged > _LOG_EVERY:
            self._logged = time.monotonic()
            say(f"{self._statuses.total():,}/{self.tasks[0].total:,}: {self._counts()}")

    def _counts(self) -> str:
        return ", ".join(f"{number:,} {status}" for status, number in self._statuses.items())
