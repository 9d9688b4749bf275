"""The models that a server offers."""

from collections.abc import Iterable, Mapping

from modelhook import ConfigError, Model

from .._web.errors import Refusal, invalid
from .._web.fields import Fields
from .budgets import DailyBudgets
from .exchange import Offer
from .served import ServedModel
from .store import Store

Models = Mapping[str, str | Model | ServedModel] | Iterable[str | Model | ServedModel]


class Catalog:
    def __init__(self, models: Models, store: Store, max_body: int) -> None:
        self.store, self.max_body = store, max_body
        self.offers: dict[str, Offer] = {}
        listed = [models] if isinstance(models, str | Model | ServedModel) else models
        for name, each in listed.items() if isinstance(listed, Mapping) else (("", each) for each in listed):
            if not isinstance(each, str | Model | ServedModel):
                raise ConfigError(
                    f"A served model is a name, a Model or a ServedModel, not {type(each).__name__}."
                )
            served = each if isinstance(each, ServedModel) else ServedModel(each)
            if (name := name or served.model.id) in self.offers:
                raise ConfigError(f"Two models are served as {name!r}. Give them names of their own.")
            own = store.within(name)
            budgets = DailyBudgets(own, served.budgets) if served.budgets else None
            self.offers[name] = Offer(name, served, own, budgets)
        if not self.offers:
            raise ConfigError("Name at least one model to serve.")

    def named(self, name: str) -> Offer:
        if name not in self.offers:
            told = f"The model {name[:100]!r} is not served here. The models are: {', '.join(self.offers)}."
            raise Refusal(404, "model_not_found", told, param="model")
        return self.offers[name]

    def asked_for(self, body: Fields) -> Offer:
        """Where only one model is served, a request need not name it."""
        name = body.take("model", str)
        if name is None and len(self.offers) > 1:
            raise invalid("model", f"is required. The models are: {', '.join(self.offers)}.")
        return self.named(next(iter(self.offers)) if name is None else name)
