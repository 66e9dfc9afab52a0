"""Parsing a formula, and finding the columns and outside names that it uses."""

from __future__ import annotations

import ast
import builtins
import importlib
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
import patsy

from binaryseq.inference.columns import column
from binaryseq.inference.exceptions import caller_depth
from binaryseq.inference.options import Array

_UNSAVED = object()


def caller_scope(eval_env: Any = None) -> Any:
    """Find the names visible where the user called the library, or `eval_env` frames further up."""
    if isinstance(eval_env, patsy.EvalEnvironment):
        return eval_env.namespace
    return patsy.EvalEnvironment.capture(eval_env or 0, reference=caller_depth()).namespace


def environment(scope: dict[str, Any]) -> patsy.EvalEnvironment:
    return patsy.EvalEnvironment([scope, {"offset": np.asarray, "np": np}, vars(patsy.builtins)])


def _names(code: str) -> list[str]:
    """List the variables that a piece of a formula mentions."""
    found = []
    for node in ast.walk(ast.parse(code, mode="eval")):
        if isinstance(node, ast.Name):
            found.append(node.id)
        elif isinstance(node, ast.Call) and getattr(node.func, "id", None) == "Q":
            found += [str(arg.value) for arg in node.args if isinstance(arg, ast.Constant)]
    return list(dict.fromkeys(found))


class Formula:
    """A parsed formula, and the columns and outside names that it uses."""

    def __init__(self, text: str, frame: pd.DataFrame, scope: Any, *, response: bool) -> None:
        if not isinstance(text, str):
            raise TypeError(f"a formula must be a string; got {text!r}")
        left, tilde, right = text.rpartition("~") if text.count("~") < 2 else text.partition("~")
        self.text, self.left = text, left.strip()
        if response and not (tilde and self.left):
            raise ValueError(f"the formula {text!r} needs a response, as in 'y ~ 1'")
        if self.left and not response:
            raise ValueError(f"the formula {text!r} must have nothing to the left of '~'")
        try:
            self.terms = patsy.ModelDesc.from_formula(right).rhs_termlist
            codes = [factor.code for term in self.terms for factor in term.factors]
            named = [name for code in codes for name in _names(code)]
            plain_left = not self.left or self.left in frame.columns
            left_named = [] if plain_left else _names(self.left)
        except (patsy.PatsyError, SyntaxError) as error:
            raise ValueError(
                f"cannot read the formula {text!r} ({getattr(error, 'message', error)}). Write a "
                "name that has spaces or signs as Q('the name')"
            ) from None

        self.scope: dict[str, Any] = {}
        self._columns: dict[str, pd.Series] = {}
        for name in dict.fromkeys(named + left_named):
            called = any(f"{name}(" in code for code in [*codes, self.left])
            if name in frame.columns and not (called and name in ("C", "I", "Q", "offset")):
                self._columns[name] = column(frame, name, "formula")
            elif name in scope and not (called and not callable(scope[name])):
                value = scope[name]
                if isinstance(value, np.ndarray | pd.Series) and value.shape == (len(frame),):
                    self._columns[name] = column(frame, value, name).rename(name)
                else:
                    self.scope[name] = value
            elif name in codes or not (name in environment({}).namespace or name in vars(builtins)):
                column(frame, name, f"formula {text!r}")
        self.variables = {name: self._columns[name] for name in named if name in self._columns}

    def response(self, frame: pd.DataFrame) -> pd.Series:
        """Evaluate the left side, keeping its dtype and its missing values."""
        if self.left in frame.columns:
            return column(frame, self.left, "formula")
        try:
            value = environment(self.scope).eval(self.left, inner_namespace=self._columns)
        except Exception as error:  # the user's own expression can raise anything
            raise ValueError(f"cannot evaluate the response {self.left!r}: {error}") from error
        used = [self._columns[name] for name in _names(self.left) if name in self._columns]
        missing = np.any([values.isna().to_numpy() for values in used], axis=0)
        result = column(frame, value, "the response")
        quoted = self.left.startswith("Q(") and len(used) == 1
        result = result.rename(used[0].name if quoted else self.left)
        return result.mask(missing) if missing.any() else result


def evaluate(expression: str, frame: pd.DataFrame, scope: Any) -> pd.Series:
    """Give a column, or an expression in columns, with its dtype and its missing values."""
    return Formula(f"{expression} ~ 1", frame, scope, response=True).response(frame)


def missing_rows(variables: dict[str, pd.Series], n: int) -> Array:
    missing = np.zeros(n, dtype=bool)
    for values in variables.values():
        missing |= values.isna().to_numpy()
    return missing


def scope_state(scope: dict[str, Any]) -> dict[str, Any]:
    return {name: _saved(value) for name, value in scope.items()}


def restore_scope(state: dict[str, Any]) -> dict[str, Any]:
    return {name: _restored(saved) for name, saved in state.items()}


def completed(scope: dict[str, Any], formula: str) -> dict[str, Any]:
    """Look up, where the user now calls us, the functions that could not be saved."""
    scope, outside = dict(scope), caller_scope()
    for name in [name for name, value in scope.items() if value is _UNSAVED]:
        if name not in outside:
            raise ValueError(
                f"the formula {formula!r} uses {name!r}, which could not be saved with the "
                "results; define it again before predicting"
            )
        scope[name] = outside[name]
    return scope


def _saved(value: Any) -> tuple[Any, ...]:
    """Save constants by value and what can be imported by name; the rest cannot be saved."""
    if isinstance(value, ModuleType):
        return ("import", value.__name__, None)
    if isinstance(value, int | float | str | list | tuple | dict | np.ndarray | np.generic):
        return ("value", value)
    module = getattr(value, "__module__", "numpy" if isinstance(value, np.ufunc) else None)
    reference = ("import", module, getattr(value, "__name__", ""))
    if module not in (None, "__main__") and _restored(reference) is value:
        return reference
    return ("unsaved",)


def _restored(saved: tuple[Any, ...]) -> Any:
    if saved[0] != "import":
        return saved[1] if saved[0] == "value" else _UNSAVED
    try:
        module = importlib.import_module(saved[1])
    except ImportError:
        return _UNSAVED
    return module if saved[2] is None else getattr(module, saved[2], _UNSAVED)
