"""The `[lines.*]` tables of a config."""

from typing import Any

from pydantic import model_validator

from faintline.config.keys import Keys
from faintline.physics.line_models import LineModel


class LineSection(Keys[LineModel]):
    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, table: Any) -> Any:
        """Any other key is taken for one of the relation's constants, which the model checks by name."""
        if not isinstance(table, dict) or not isinstance(constants := table.get("constants", {}), dict):
            return table
        known = {key: value for key, value in table.items() if key in cls.model_fields}
        return known | {"constants": constants | {key: table[key] for key in table if key not in known}}
