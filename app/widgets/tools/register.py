"""Laying the chosen cloud on another, with a map of the distance between them."""

from __future__ import annotations

from ....core.data.cloud import Cloud
from ...document.picture import Picture
from ...document.registration import Registered
from ...workers.worker import Job
from ..context import Context
from ..parts import Choice, button, check_box, form, label, row
from ..stage import Stage
from .tool import Tool

_JOB = "register"


class RegisterTool(Tool):
    title = "Register"
    hint = "Turn and shift this cloud onto another, and see how far apart they are. Hidden parts are left out."

    def __init__(self, context: Context, stage: Stage) -> None:
        super().__init__(context, stage)
        self.result: Registered | None = None
        self._pair: tuple[Cloud, Cloud] | None = None
        self.fixed = Choice(self.follow_document)
        self.register_button = button("Register", self.register)
        self.keep_button = button("Keep  (Enter)", self.accept, "main")
        self.outcome, self.show_fixed = label(), check_box("Show the fixed cloud", stage.refresh)
        buttons = row(self.register_button, self.keep_button)
        self.lay_out(form({"Onto": self.fixed}), buttons, self.outcome, self.show_fixed)

    def leave(self) -> None:
        self.context.inference.cancel(_JOB)
        self._pair = self.result = None

    def follow_document(self) -> None:
        moving = self.document.active
        others = {each.key: each.cloud.name for each in self.document.layers if each is not moving}
        self.fixed.offer(others, self.fixed.value)
        fixed = self.document.layer(self.fixed.value)
        pair = (moving.cloud, fixed.cloud) if moving and fixed else None
        if pair != self._pair:
            self.leave()
            self._pair = pair
        self.register_button.setEnabled(pair is not None)
        self.keep_button.setEnabled(self.result is not None)
        self.show_fixed.setVisible(self.result is not None)
        self.outcome.setText(self.result.summary if self.result else "" if pair else "Open a second cloud first.")
        self.stage.refresh()

    def pictures(self) -> list[Picture]:
        if self.result is None:
            return super().pictures()
        return [self.result.picture(self.document.layer(self.fixed.value) if self.show_fixed.isChecked() else None)]

    def register(self) -> None:
        moving, fixed = self.document.active, self.document.layer(self.fixed.value)
        if moving and fixed:
            job = Job("Registering", lambda _: Registered.of(moving, fixed), self._show, kind=_JOB)
            self.context.inference.submit(job)

    def accept(self) -> None:
        """The moved copy becomes a cloud of its own, so that the original stays where it was measured."""
        if self.result:
            self.document.add("Register", [self.result.layer], saved=False)

    def _show(self, result: Registered) -> None:
        self.result = result
        self.follow_document()
        self.stage.fit([(result.layer.placement, result.layer.shown)])
