"""A run's cases, with each picture kept once however many of them have it."""

from typing import Any

from jurygraph.core.case import Case
from jurygraph.core.identity import case_fields
from jurygraph.core.values import Json
from jurygraph.datasets.disk_list import DiskList


class CaseList(DiskList):
    """Its items are cases as plain JSON, whole, so that they can go to another process.

    None is appended for a result that has no case.
    """

    def __init__(self, *, on_disk: bool) -> None:
        super().__init__(on_disk=on_disk)
        self._urls = DiskList(on_disk=on_disk)
        self._places: dict[str, int] = {}

    def add(self, case: Case) -> Json:
        """Keep a case. Return its fields, with its pictures by key."""
        for image in case.images:
            if image.key not in self._places:
                self._places[image.key] = len(self._urls)
                self._urls.append(image.url)
        self.append(fields := case_fields(case))
        return fields

    def __getitem__(self, index: int) -> Any:
        fields = self.by_key(index)
        if fields and "images" in fields:
            fields["images"] = [self._urls[self._places[key]] for key in fields["images"]]
        return fields

    def by_key(self, index: int) -> Any:
        """An item without its pictures' bytes."""
        return super().__getitem__(index)
