"""The steps of the calls that are under way."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from modelhook import Call, Message, Step


@dataclass(eq=False)
class Node:
    step: Step
    given: Sequence[Message] = ()
    inside: list[Node] = field(default_factory=list)
    apart: bool = False
    """It outlived the call that it began in, so it gets a record of its own."""


class Tree:
    def __init__(self) -> None:
        self.open: dict[Step, Node] = {}

    def start(self, step: Step) -> None:
        node = self.open[step] = Node(step, step.messages if isinstance(step, Call) else ())
        if around := next(self.around(step), None):
            around.inside.append(node)

    def end(self, step: Step) -> Node | None:
        """The node, if it is a whole call to record."""
        node = self.open.pop(step, None)
        if node is None or not isinstance(step, Call) or (not node.apart and any(self.around(step))):
            return None
        self._set_apart(node)
        return node

    def around(self, step: Step) -> Iterator[Node]:
        """The open steps that this one is in, the nearest first."""
        while step.parent is not None:
            step = step.parent
            if node := self.open.get(step):
                yield node

    def _set_apart(self, node: Node) -> None:
        for each in node.inside:
            if isinstance(each.step, Call) and each.step in self.open:
                each.apart = True
            else:
                self._set_apart(each)
