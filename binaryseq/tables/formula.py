"""Parsing a formula, and finding the columns and outside names that it uses."""

import builtins
import copy
import datetime
import importlib
import re
from functools import cached_property
from types import LazyImportType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
import patsy
from patsy.eval import VarLookupDict

from binaryseq.basics import Array, caller_depth
from binaryseq.tables.columns import column
from binaryseq.tables.expressions import Expression, reference
from binaryseq.tables.labels import without_marks
from binaryseq.tables.lags import Earlier, Lagging, shifted
from binaryseq.tables.splines import bs
from binaryseq.tables.times import as_times, time_kind

_UNSAVED = object()
_OURS = {name: getattr(np, name) for name in "log log2 log10 log1p exp sqrt sin cos".split()}  # noqa: SIM905
_OURS |= {"offset": np.asarray, "factor": patsy.builtins.C, "bs": bs, "np": np, "pd": pd}
_R_HABITS = {
    r"\^": "Write a power as I(x**2), and the interactions of terms as (a + b)**2",
    r"\bpoly\b": "Write poly(x, 2) as x + I(x**2); center(x) inside both keeps them apart",
    r"\b(as\.factor|relevel|ordered)\b": "Write a factor as C(x), or C(x, Treatment('first'))",
    r"\bas\.(numeric|integer)\b": "Write as.numeric(x) as x.astype(float)",
    r"\bns\(": "Write a natural spline as cr(x, df=3, constraints='center')",
    r"\bifelse\b": "Write ifelse as np.where",
    r"\b(mean|sd|median)\(": "Write mean(x) as x.mean(), and sd(x) as x.std()",
    r"\b(TRUE|FALSE|pi)\b": "Write TRUE, FALSE and pi as True, False and np.pi",
    r"\blag\(": "lag() is for the right side of a sequential formula; here, shift the column",
    r"`": "Write a name that has spaces or signs as Q('the name')",
}


class _Namespace(VarLookupDict):
    """The caller's names. A ``lazy import`` is carried out when a formula uses its name."""

    def __getitem__(self, name: str) -> Any:
        value = super().__getitem__(name)
        return value.resolve() if isinstance(value, LazyImportType) else value


def caller_scope(eval_env: Any = None) -> Any:
    """Find the names visible where the user called the library, or `eval_env` frames further up."""
    if not isinstance(eval_env, patsy.EvalEnvironment):
        eval_env = patsy.EvalEnvironment.capture(eval_env or 0, reference=caller_depth())
    return _Namespace([eval_env.namespace])


def environment(scope: dict[str, Any]) -> patsy.EvalEnvironment:
    return patsy.EvalEnvironment([scope, _OURS, vars(patsy.builtins)])


def advice(code: str) -> str:
    """Give the Python spelling of what may be R's."""
    return "".join(f". {text}" for pattern, text in _R_HABITS.items() if re.search(pattern, code))


class Formula:
    """A parsed formula, and the columns and outside names that it uses.

    With `lags` it may use ``lag()``, and must then be put `in_order` before a design is made.
    """

    def __init__(
        self, text: str, frame: pd.DataFrame, scope: Any, *, response: bool, lags: bool = False
    ) -> None:
        if not isinstance(text, str):
            raise TypeError(f"a formula must be a string; got {text!r}")
        self.text, self.index = text, frame.index
        self.left, right = sides(text)
        if response and not self.left:
            raise ValueError(f"the formula {text!r} needs a response, as in 'y ~ 1'")
        if self.left and not response:
            raise ValueError(f"the formula {text!r} must have nothing to the left of '~'")
        self._left = Expression(f"Q({self.left!r})" if self.left in frame.columns else self.left)
        lagging = Lagging(frame, scope)
        try:
            self.terms = patsy.ModelDesc.from_formula(right).rhs_termlist
            labels = (factor.code for term in self.terms for factor in term.factors)
            self.codes = {label: lagging.rewritten(label) if lags else label for label in labels}
            self.expressions = [Expression(code) for code in self.codes.values()]
            parts = self.expressions + [self._left] * bool(self.left)
            if any(part.caret for part in parts):
                raise SyntaxError("^ is not a power")
        except (patsy.PatsyError, SyntaxError) as error:
            cure = advice(text) or ". Write a name that has spaces or signs as Q('the name')"
            raise ValueError(
                f"cannot read the formula {text!r} ({getattr(error, 'message', error)}){cure}"
            ) from None

        for term in (term for term in self.terms if len(term.factors) > 1):
            if any("offset" in Expression(factor.code).functions for factor in term.factors):
                raise ValueError(
                    f"formula {text!r}: an offset has no coefficient, so it cannot be part of the "
                    f"interaction {term.name()}"
                )
        for label, code in self.codes.items():
            if label != code and "offset" in Expression(label).functions:
                raise ValueError(f"formula {text!r}: make a column of the lagged offset {label}")

        self.scope: dict[str, Any] = {}
        self.lagged, self.lacking = lagging.lagged, dict[str, Array]()
        self.columns = {n: column(frame, of, "lag").rename(n) for n, (of, _) in self.lagged.items()}
        for part in parts:
            self._find(part, frame, scope)
        named = dict.fromkeys(name for part in self.expressions for name in part.values)
        self.variables = {n: without_marks(self.columns[n]) for n in named if n in self.columns}

    def _find(self, part: Expression, frame: pd.DataFrame, scope: Any) -> None:
        if part.code in frame.columns and re.fullmatch(r"\w+(\.\w+)+", part.code):
            raise ValueError(f"formula {self.text!r}: write {part.code} as Q({part.code!r})")
        provided = environment({}).namespace
        for name in part.functions:
            if name in scope and callable(scope[name]):
                self.scope[name] = scope[name]
            elif name not in provided and name not in vars(builtins):
                raise ValueError(
                    f"formula {self.text!r}: there is no function {name!r}{advice(part.code)}"
                )
        for name in (name for name in part.values if name not in self.lagged):
            if name in frame.columns:
                self.columns[name] = column(frame, name, "formula")
            elif name in scope:
                value = scope[name]
                flat = isinstance(value, list) and all(map(np.isscalar, value))
                flat |= isinstance(value, np.ndarray | pd.Series | pd.Categorical)
                if flat and np.shape(value) == (len(frame),):
                    self.columns[name] = column(frame, value, name).rename(name)
                else:
                    self.scope[name] = value
            elif name == part.subject or not (name in provided or name in vars(builtins)):
                try:
                    column(frame, name, f"formula {self.text!r}")
                except ValueError as error:
                    raise ValueError(f"{error}{advice(part.code)}") from None

    def only(self, keep: Array) -> Formula:
        """Give the same formula for some of the rows."""
        if keep.all():
            return self
        kept = copy.copy(self)
        kept.index = self.index[keep]
        kept.variables = {name: values[keep] for name, values in self.variables.items()}
        kept.columns = {name: values[keep] for name, values in self.columns.items()}
        return kept

    def in_order(self, earlier: Earlier) -> Formula:
        """Take the lagged columns from the earlier trials."""
        moved = copy.copy(self)
        moved.variables, moved.lacking = shifted(self.variables, self.lagged, earlier, {})
        return moved

    @cached_property
    def _left_columns(self) -> dict[str, pd.Series]:
        used = {name: self.columns[name] for name in self._left.values if name in self.columns}
        if self._left.wants_times(self.scope):
            for name, values in used.items():
                if time_kind(values) is not None and values.notna().all():
                    used[name] = pd.Series(as_times(values, one_zone=True), values.index, name=name)
        return used

    @cached_property
    def rule(self) -> str:
        """The left side, with any summary of these data written in, for use on new data."""
        return self._left.settled(environment(self.scope), self._left_columns)

    def response(self) -> pd.Series:
        """Evaluate the left side, keeping its dtype and its missing values."""
        used = self._left_columns
        if (name := reference(self._left.tree)) in used:
            return used[name]
        try:
            namespace = self._left.namespace(used)
            value = environment(self.scope).eval(self.rule, inner_namespace=namespace)
        except Exception as error:  # the user's own expression can raise anything
            raise ValueError(
                f"cannot evaluate the response {self.left!r}: {error}{advice(self.left)}"
            ) from error
        missing = missing_rows(used, len(self.index))
        result = column(pd.DataFrame(index=self.index), value, "the response").rename(self.left)
        return result.mask(missing) if missing.any() else result


def sides(text: str) -> tuple[str, str]:
    """Split a formula at the tilde that is outside all brackets and quotes."""
    depth = 0
    for found in re.finditer(r"""'[^']*'|"[^"]*"|[][(){}~]""", text):
        depth += (found[0] in "([{") - (found[0] in ")]}")
        if found[0] == "~" and not depth:
            return text[: found.start()].strip(), text[found.end() :].strip()
    return "", text.strip()


def left_side(expression: str, frame: pd.DataFrame, scope: Any) -> Formula:
    """Read a column, or an expression in columns, whose `response` keeps its dtype."""
    return Formula(f"{expression} ~ 1", frame, scope, response=True)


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
    plain = int | float | str | list | tuple | dict | np.ndarray | np.generic
    if isinstance(value, plain | datetime.date | datetime.timedelta):
        return ("value", value)
    module = getattr(value, "__module__", "numpy" if isinstance(value, np.ufunc) else None)
    address = ("import", module, getattr(value, "__name__", ""))
    if module not in (None, "__main__") and _restored(address) is value:
        return address
    return ("unsaved",)


def _restored(saved: tuple[Any, ...]) -> Any:
    if saved[0] != "import":
        return saved[1] if saved[0] == "value" else _UNSAVED
    try:
        module = importlib.import_module(saved[1])
    except ImportError:
        return _UNSAVED
    return module if saved[2] is None else getattr(module, saved[2], _UNSAVED)
