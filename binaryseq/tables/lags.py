"""``lag(x, k)`` in a formula: the columns of x are taken from k trials earlier.

Each becomes a column of its own, such as ``lag(rt)``, so transforms and factors work as usual.
"""

import ast
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from binaryseq.basics import Array, check_count
from binaryseq.tables.expressions import Expression, reference

# From k to the row that lies k trials before each row, or -1.
type Earlier = Callable[[int], Array]
# From the name of a lagged column to that of its source, and k.
type Lagged = dict[str, tuple[str, int]]


class Lagging(ast.NodeTransformer):
    """Rewrites expressions, and collects the `lagged` columns that they then use."""

    def __init__(self, frame: pd.DataFrame, scope: Any) -> None:
        self.frame, self.scope, self._k = frame, scope, 0
        self.lagged: Lagged = {}

    def rewritten(self, code: str) -> str:
        if "lag" not in Expression(code).functions or callable(self.scope.get("lag")):
            return code
        return ast.unparse(self.visit(Expression(code).tree))

    def _steps(self, call: ast.Call) -> int:
        given = [*call.args[1:], *(word.value for word in call.keywords if word.arg == "k")]
        if not call.args or len(given) > 1 or len(call.args) + len(call.keywords) > 1 + len(given):
            raise ValueError(f"write {ast.unparse(call)} as lag(x) or lag(x, k)")
        text = ast.unparse(given[0]) if given else "1"
        k = int(text) if text.isdecimal() else self.scope.get(text, text)
        check_count(f"k in {ast.unparse(call)}", k)
        return int(k)

    def visit(self, node: ast.AST) -> Any:
        name = reference(node)
        if self._k and name is not None and name in self.frame.columns:
            lagged = f"lag({name})" if self._k == 1 else f"lag({name}, {self._k})"
            self.lagged[lagged] = name, self._k
            return Expression(f"Q({lagged!r})").tree
        if self._k and name is not None and np.shape(self.scope.get(name)) == (len(self.frame),):
            raise ValueError(f"lag() takes columns, and {name!r} is not one; add it to the data")
        if not isinstance(node, ast.Call) or name is not None:
            return self.generic_visit(node)
        if reference(node.func) != "lag":
            function = node.func if isinstance(node.func, ast.Name) else self.visit(node.func)
            arguments = ([*map(self.visit, part)] for part in (node.args, node.keywords))
            return ast.Call(function, *arguments)  # a function's own name is no column
        self._k += (k := self._steps(node))
        inner = self.visit(node.args[0])
        self._k -= k
        return inner


def shifted(
    variables: dict[str, pd.Series], lagged: Lagged, earlier: Earlier, fills: dict[str, Any]
) -> tuple[dict[str, pd.Series], dict[str, Array]]:
    """Move the lagged columns, and mark the rows for which each has no earlier value.

    Those rows get a stand-in, or failing that one of `fills`, so that their terms can be built.
    """
    variables, lacking = dict(variables), {}
    for name, (_, k) in lagged.items():
        values, rows = variables[name], earlier(k)
        known = values.notna().to_numpy()
        lacking[name] = lacks = (rows < 0) | ~known[rows]
        donors = np.flatnonzero(known) if lacks.all() else rows[~lacks]
        if len(donors):
            codes = pd.factorize(values.iloc[donors], sort=True)[0]
            middle = donors[np.argsort(codes)[len(donors) // 2]]
            variables[name] = values.iloc[np.where(lacks, middle, rows)].set_axis(values.index)
        elif name in fills:
            variables[name] = pd.Series(fills[name], values.index, name=name)
    return variables, lacking
