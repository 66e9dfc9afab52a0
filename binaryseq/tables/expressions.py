"""The Python expressions in a formula: what they use, and how they are kept for new data."""

import ast
import datetime
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import patsy

from binaryseq.tables.times import as_days

_TIME_WORDS = {"dt", "between", "to_datetime", "to_timedelta", "datetime", "date"}
_TIME_WORDS |= {"Timestamp", "Timedelta", "DatetimeIndex", "datetime64", "timedelta64"}
# A column that shares its name with a function that is applied to it goes by this prefix.
_ALIAS = "_column_"


def reference(node: ast.AST) -> str | None:
    """Give the name for which a node stands, if it is ``name`` or ``Q("name")``."""
    if isinstance(node, ast.Call) and reference(node.func) == "Q" and len(node.args) == 1:
        return str(node.args[0].value) if isinstance(node.args[0], ast.Constant) else None
    return node.id if isinstance(node, ast.Name) else None


def categorised(node: ast.AST) -> ast.AST | None:
    """Give what a node makes a factor of, if it is ``C(...)`` or ``factor(...)``."""
    if isinstance(node, ast.Call) and reference(node.func) in ("C", "factor") and node.args:
        return node.args[0]
    return None


@dataclass(frozen=True)
class Expression:
    """One expression, read as a syntax tree."""

    code: str

    @cached_property
    def tree(self) -> ast.expr:
        return ast.parse(self.code.strip(), mode="eval").body

    @cached_property
    def _nodes(self) -> list[ast.AST]:
        return list(ast.walk(self.tree))

    @cached_property
    def _callees(self) -> list[ast.AST]:
        return [node.func for node in self._nodes if isinstance(node, ast.Call)]

    @cached_property
    def functions(self) -> list[str]:
        """The names that are called."""
        return [node.id for node in self._callees if isinstance(node, ast.Name)]

    @cached_property
    def values(self) -> list[str]:
        """The names that are used as values, less those that the expression binds itself."""
        own = {node.arg for node in self._nodes if isinstance(node, ast.arg)}
        own |= {n.id for n in self._nodes if isinstance(n, ast.Name) and type(n.ctx) is ast.Store}
        names = (reference(node) for node in self._nodes if node not in self._callees)
        return [name for name in dict.fromkeys(names) if name is not None and name not in own]

    @cached_property
    def labelled(self) -> set[str | None]:
        """The names that are made factors, whatever they hold."""
        return {reference(inner) for node in self._nodes if (inner := categorised(node))}

    @cached_property
    def textual(self) -> set[str | None]:
        """The names whose text, if they hold text, is used as it is."""
        attributes = (node for node in self._nodes if isinstance(node, ast.Attribute))
        return {reference(a.value) for a in attributes if a.attr in ("str", "isin", "map")}

    @property
    def subject(self) -> str | None:
        """The name, if the expression is just a name or the factor of one."""
        return reference(categorised(self.tree) or self.tree)

    @property
    def caret(self) -> bool:
        """Whether ``^`` meets a number, and so is surely meant as a power."""
        operations = (node for node in self._nodes if isinstance(node, ast.BinOp))
        sides = [s for n in operations if isinstance(n.op, ast.BitXor) for s in (n.left, n.right)]
        sides = [side for side in sides if not isinstance(side, ast.Compare)]
        parts = (part for side in sides for part in (side, *ast.iter_child_nodes(side)))
        return any(isinstance(p, ast.Constant) and type(p.value) in (int, float) for p in parts)

    def wants_times(self, scope: Mapping[str, Any]) -> bool:
        """Whether dates and durations are handled as such, and not as numbers of days."""
        words = {node.attr for node in self._nodes if isinstance(node, ast.Attribute)}
        comparisons = (node for node in self._nodes if isinstance(node, ast.Compare))
        compared = (part for node in comparisons for part in (node.left, *node.comparators))
        times = datetime.date | datetime.timedelta | np.datetime64 | np.timedelta64
        return (
            not _TIME_WORDS.isdisjoint([*words, *self.functions])
            or any(isinstance(getattr(part, "value", None), str) for part in compared)
            or any(isinstance(scope.get(name), times) for name in self.values)
        )

    def namespace(self, columns: Any) -> dict[str, Any]:
        """Pick the columns that are used, under the names that `settled` gives them."""
        used = (name for name in self.values if name in columns)
        return {_ALIAS * (name in self.functions) + name: columns[name] for name in used}

    def settled(self, environment: patsy.EvalEnvironment, columns: Any) -> str:
        """Write the code with summaries of the data, such as ``x.mean()``, as their values."""
        namespace = self.namespace(columns)

        def settle(node: ast.AST, called: bool = False) -> ast.AST:
            name = reference(node)
            if name is not None:
                aliased = _ALIAS + name in namespace and not called
                return ast.Name(_ALIAS + name) if aliased else node
            for field, child in ast.iter_fields(node):
                if isinstance(child, list):
                    child[:] = [settle(c) if isinstance(c, ast.AST) else c for c in child]
                elif isinstance(child, ast.AST):
                    setattr(node, field, settle(child, field == "func"))
            if called or not isinstance(node, ast.Call | ast.Attribute | ast.Subscript):
                return node
            if not any(reference(part) in namespace for part in ast.walk(node)):
                return node
            try:
                with np.errstate(all="ignore"):
                    text = _literal(environment.eval(ast.unparse(node), inner_namespace=namespace))
            except Exception:  # the whole expression is evaluated later, and reports its fault
                return node
            return node if text is None else Expression(text).tree

        return ast.unparse(settle(Expression(self.code).tree))


def _literal(value: Any) -> str | None:
    if isinstance(value, pd.Timestamp | pd.Timedelta):
        return f"pd.{type(value).__name__}({str(value)!r})"
    value = value.item() if isinstance(value, np.number | np.str_) else value
    plain = isinstance(value, int | str) or (isinstance(value, float) and np.isfinite(value))
    return repr(value) if plain else None


class Factor(patsy.EvalFactor):
    """A factor that is named by the user's `label`, and evaluates its settled `code`.

    It sees only the columns that it uses. Dates and durations go in as days unless `times` is
    set, and always come out as days. Once `learned`, its levels are matched by value. `source` is
    the label with any ``lag()`` rewritten.
    """

    def __init__(
        self, label: str, source: str, code: str, times: bool, learned: bool = False
    ) -> None:
        super().__init__(code, patsy.Origin(label, 0, len(label)))
        self.label, self.source, self.times, self.learned = label, source, times, learned

    @classmethod
    def settled(
        cls, label: str, source: str, environment: patsy.EvalEnvironment, data: pd.DataFrame
    ) -> Factor:
        expression = Expression(source)
        factor = cls(label, source, source, expression.wants_times(environment.namespace))
        if reference(expression.tree) is None:
            code = expression.settled(environment, factor.columns(data))
            factor = cls(label, source, code, factor.times)
        return factor

    def name(self) -> str:
        return self.label

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Factor) and other.label == self.label

    def __hash__(self) -> int:
        return hash(self.label)

    def columns(self, data: pd.DataFrame) -> dict[str, pd.Series]:
        used = (name for name in Expression(self.source).values if name in data)
        return {name: data[name] if self.times else _in_days(data[name]) for name in used}

    def memorize_chunk(self, state: Any, which_pass: int, data: pd.DataFrame) -> None:
        super().memorize_chunk(state, which_pass, self._namespace(data))

    def eval(self, memorize_state: Any, data: pd.DataFrame) -> Any:
        value = super().eval(memorize_state, self._namespace(data))
        if self.learned and isinstance(getattr(value, "dtype", None), pd.CategoricalDtype):
            plain = reference(Expression(self.source).tree) is not None
            return value if plain else pd.Series(value).astype(object)
        return _in_days(value) if isinstance(value, pd.Series) else value

    def _namespace(self, data: pd.DataFrame) -> dict[str, Any]:
        return Expression(self.source).namespace(self.columns(data))


def _in_days(values: pd.Series) -> pd.Series:
    if values.dtype.kind not in "Mm":
        return values
    return pd.Series(as_days(pd.Index(values)), values.index)


def row_by_row(build: Callable[[Any], Any], whole: Any) -> Any:
    """Say, for each column of `whole`, whether ``build(rows)`` gives the same from fewer rows."""
    n, rng = len(whole), np.random.default_rng(0)
    samples = [np.array([n - 1, 0]), *(rng.choice(n, size) for size in (7, 200))]
    scale = np.abs(whole).max(axis=0)
    same = [(np.abs(build(rows) - whole[rows]) <= 1e-9 * scale).all(axis=0) for rows in samples]
    return np.all(same, axis=0)
