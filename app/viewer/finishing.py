"""What a layer is drawn without at first: its points' normals, and a skin that shows its latest edit."""

from __future__ import annotations

from dataclasses import replace

from ...core.data.cloud import Cloud
from ...core.progress import Progress
from ..document.layer import Layer
from ..document.placement import WorldPoints
from ..widgets.context import Context
from ..widgets.stage import Stage
from ..workers.worker import Job


class Finishing:
    def __init__(self, context: Context, stage: Stage) -> None:
        self._context, self._document, self._stage = context, context.document, stage
        self._asked: dict[int, tuple[Cloud, bool]] = {}
        """By a layer's key: the cloud that is being worked on, and whether it is for its file's labels."""
        context.changed.connect(self._follow_document)

    def _follow_document(self) -> None:
        unfinished = [each for each in self._document.layers if each.needs_skin or not each.placement.has_normals]
        before = self._asked
        self._asked = {each.key: (each.cloud, each.editable is each.cloud.reference) for each in unfinished}
        for key in (key for key, wanted in self._asked.items() if before.get(key) != wanted):
            layer = self._document.layer(key)
            if layer and layer.skin and layer.placement.has_normals:
                self._submit(key)
            else:  # its points go on screen first
                self._stage.after_next_frame(lambda key=key: self._submit(key))

    def _submit(self, key: int) -> None:
        if (layer := self._document.layer(key)) is None:
            return

        def found(placement: WorldPoints) -> None:
            if (now := self._document.layer(key)) and now.placement.points is placement.points:
                self._document.restyle(replace(now, placement=placement.moved_for(now.cloud)))

        def with_normals(_: Progress) -> WorldPoints:
            return layer.placement.with_normals(layer.cloud)

        def covered(finished: Layer) -> None:
            if (now := self._document.layer(key)) and finished.skin and finished.skin.shows(now.as_listed):
                self._document.restyle(now.with_skin(finished.skin))

        # An edit's skin must not wait behind a file that is being read.
        worker = self._context.measuring if layer.skin else self._context.reading
        if not layer.placement.has_normals:
            worker.submit(Job("", with_normals, found, kind=f"normals {key}"))
        if layer.needs_skin:
            worker.submit(Job("", layer.with_own_skin, covered, kind=f"skin {key}"))
