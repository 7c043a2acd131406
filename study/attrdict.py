"""The dict that results are handed out in."""

import math
from collections.abc import Mapping
from functools import cache
from html import escape
from typing import Any, Self, dataclass_transform, get_args, get_origin, get_type_hints

import numpy as np

from coseed.formatting import html_text, matrix_text

_MOST_SHOWN = 30
_fields = cache(get_type_hints)


@dataclass_transform(kw_only_default=True, eq_default=False)
class AttrDict(dict[str, Any]):
    """A dict whose keys are also attributes, and which a notebook shows as a table.

    `estimate.median` is `estimate["median"]`. It holds only JSON's own types, so `json.dumps` and pandas take it as it
    is. A subclass declares its keys as annotations, and describes them under Attributes.
    """

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> Self:
        """The object that `values` describe, with each dict among them as the class that is declared for it."""
        fields, made = _fields(cls), cls()
        made.update({key: _as_declared(value, fields.get(key)) for key, value in values.items()})
        return made

    def to_dict(self) -> dict[str, Any]:
        """A copy made of plain dicts and lists, for a library that takes no subclass of them."""
        return dict(jsonable(self))

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"{type(self).__name__} has no key {name!r}. It has: {', '.join(map(str, self))}.")
        return self[name]

    def __setattr__(self, name: str, value: object) -> None:
        self[name] = value

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *map(str, self)]

    def _repr_html_(self) -> str:
        return _html(self)


def _as_declared(value: object, declared: object) -> object:
    if not isinstance(value, list | dict) or (isinstance(value, list) and value and isinstance(value[0], float)):
        return value
    parts = get_args(declared)
    if isinstance(value, list):
        return [_as_declared(each, parts[0] if parts else None) for each in value]
    if get_origin(declared) is dict:  # its keys are data, such as users' names
        return {key: _as_declared(each, parts[1]) for key, each in value.items()}
    classes = (each for each in (declared, *parts) if isinstance(each, type) and issubclass(each, AttrDict))
    return next(classes, AttrDict).from_json(value)


def _html(value: object) -> str:
    """A dict as a table, a list of dicts as tables that unfold, and a matrix with its columns aligned."""
    if isinstance(value, dict):
        rows = (f"<tr><th>{html_text(str(key))}</th><td>{_html(part)}</td></tr>" for key, part in value.items())
        return f'<table class="tex2jax_ignore mathjax_ignore">{"".join(rows)}</table>'
    if not isinstance(value, list):
        return html_text(f"{value:.6g}" if isinstance(value, float) else str(value))
    if value and all(isinstance(each, dict) for each in value):
        titles = (html_text(str(each.get("name", each.get("arm", place)))) for place, each in enumerate(value, 1))
        shown = zip(titles, value[:_MOST_SHOWN], strict=False)
        rest = f"and {len(value) - _MOST_SHOWN:,} more" * (len(value) > _MOST_SHOWN)
        return "".join(f"<details><summary>{title}</summary>{_html(each)}</details>" for title, each in shown) + rest
    if all(isinstance(row, list) and len(row) == len(value[0]) and set(map(type, row)) == {float} for row in value):
        return f"<pre>{escape(matrix_text(value))}</pre>"
    return f"[{', '.join([*map(_html, value[:_MOST_SHOWN]), *['…'] * (len(value) > _MOST_SHOWN)])}]"


def jsonable(value: object) -> Any:
    """`value` in JSON's own types, with null for a number that is not finite."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and np.isfinite(value).all():
        return value.tolist()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: jsonable(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(part) for part in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
