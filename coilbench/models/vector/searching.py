"""What the vector models that search their parameters share."""

from typing import Any, ClassVar

from coilbench.models.state import State, Stored
from coilbench.models.vector.prototypes import PrototypeModel


class SearchingModel(PrototypeModel):
    """parameters_ : what the search chose
    surfaces_ : its errors, for the report; see `leave_one_out.surface`
    """

    parameters_: dict[str, Any]
    surfaces_: list[dict[str, Any]]

    state: ClassVar[State] = {**PrototypeModel.state, "surfaces": Stored(list)}

    def chosen(self) -> dict[str, Any]:
        return self.parameters_

    def details(self) -> dict[str, Any]:
        return {"surfaces": self.surfaces_}
