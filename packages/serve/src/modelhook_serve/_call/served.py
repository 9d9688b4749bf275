"""A model as it is offered to clients."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

import modelhook
from modelhook import Budget, ConfigError, Message, Model, Text, Tool, ToolCall

_THE_CLIENTS = {"messages", "on_change", "run_tools"}


class ServedModel:
    """A model with its own `system`, `tools`, `budget`, `config` or other options of `modelhook.generate`.

    Its tools run on the server. A client's system message follows its own, and a client's options win over
    its `config`. The tools named in `approved` run without asking. Or else an `approve` function
    answers every question in place of the client.
    """

    def __init__(
        self, model: str | Model, *, approved: Iterable[str] = (), **options: Unpack[modelhook.Options]
    ) -> None:
        given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
        if refused := given.keys() & _THE_CLIENTS:
            raise ConfigError(f"A served model cannot take {min(refused)}=, since each request has its own.")
        if "approve" in given and not callable(given["approve"]):
            raise ConfigError("A served model takes only a function as approve=.")
        if isinstance(model, str):
            model = modelhook.lookup_model(model, registry=given.get("registry"))
        self.model, self.approved = model, {approved} if isinstance(approved, str) else set(approved)
        self.system: str | None = given.pop("system", None)
        tools = given.pop("tools", ())
        if isinstance(tools, str) or callable(tools):
            raise ConfigError("tools= takes a list.")
        self.tools = [each if isinstance(each, str) else modelhook.as_tool(each) for each in tools]
        self.middleware = list(given.pop("middleware", ()))
        config = given.pop("config", {})
        self.config: dict[str, Any] = {key: value for key, value in dict(config).items() if value is not None}
        budget = given.pop("budget", ())
        self.budgets: Sequence[Budget] = [budget] if isinstance(budget, Budget) else list(budget)
        self.options = given
        if self.approved and "approve" in given:
            raise ConfigError("Pass approved= or approve=, not both.")
        if model.generate is not None:  # a wrong option is raised here, and not at the first request
            modelhook.astream(model, "?", config=self.config, budget=self.budgets, **given)

    @property
    def left_to_client(self) -> set[str]:
        """The names of its tools that have no function."""
        return {each.name for each in self.tools if isinstance(each, Tool) and each.function is None}

    def approver(self, answers: Mapping[str, Any]) -> modelhook.Approver:
        """Gives the client's answers, and leaves any other call to the owner's rule."""
        rule = self.options.get("approve") or (self._by_name if self.approved else None)
        if rule is None or not answers:
            return rule or answers
        return lambda call: answers[call.id] if call.id in answers else rule(call)

    async def _by_name(self, call: ToolCall) -> bool:
        if call.name in self.approved:
            return True
        own_id = call.id.rpartition("/")[2]  # each agent that the pause passes adds its own again
        raise modelhook.ApprovalRequired("A call needs approval.", calls=[replace(call, id=own_id)])

    def with_system(self, messages: list[Message]) -> list[Message]:
        """The opening system messages become one, with this model's own first."""
        count = next((n for n, each in enumerate(messages) if each.role != "system"), len(messages))
        if count < 2 and not self.system:
            return messages
        texts = filter(None, [self.system, *(each.text for each in messages[:count])])
        media = [part for each in messages[:count] for part in each.media]  # for the core to refuse
        return [Message("system", (Text("\n\n".join(texts)), *media)), *messages[count:]]
