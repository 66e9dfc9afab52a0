"""The checks that apply to a sequential fit, and the departures that they point to."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd

from binaryseq.basics import Array, listing
from binaryseq.inference import Check
from binaryseq.inference.fitting import MIN_UNITS
from binaryseq.inference.testing import Fitted, rejects
from binaryseq.sequential.checks import Residuals, added_columns
from binaryseq.sequential.core import SequentialParts, Source, logits
from binaryseq.sequential.stimuli import Stimulus, all_columns, last_values, stimuli
from binaryseq.sequential.widening import EARLIER, LAST_LAG, Groups, Widening
from binaryseq.series import Level, same_groups
from binaryseq.tables import constant_within, group_codes
from binaryseq.weights import Kernel, family, span_of

# The share of sound studies that may fail any check.
FALSE_ALARMS = 0.14
# The weight of each longer lag that is looked for, as a share of the one before.
FADING = 0.85
# The least trials of a usual sequence that can show longer lags.
LAG_TRIALS = 20
HISTORY, LAGS, DRIFT, LEARNING = "stimulus history", "longer lags", "drift", "learning"


@dataclass(frozen=True, eq=False)
class Screening:
    """A row of the checks can have several tests, each named for what it looks for or where."""

    fitted: Fitted
    effects: Source

    @property
    def _parts(self) -> SequentialParts:
        return cast("SequentialParts", self.fitted.parts)

    @cached_property
    def _params(self) -> Array:
        return self.fitted.estimate.finite

    @cached_property
    def _stimuli(self) -> list[Stimulus]:
        return stimuli(self._parts, self._params)

    def _evidence(self, terms: list[Stimulus]) -> Array:
        """Give these terms' part in each trial's logit."""
        columns = all_columns(terms)
        return self._params[columns] @ self._parts.data.covariates[columns]

    def _of_labels(self, columns: Collection[int]) -> Groups:
        data = self._parts.data
        keys = [pd.Series(data.labels.get_level_values(j)) for j in columns]
        codes, labels = group_codes(keys, "groups")
        return Groups([str(key.name) for key in keys], Level(labels, codes[data.own_level.codes]))

    @cached_property
    def _keys(self) -> list[Groups]:
        """The subjects, and then the groupings that are crossed with them, such as items."""
        parts, data, units = self._parts, self._parts.data, self._parts.units
        terms = [Groups(term.grouping, data.levels[term.level]) for term in parts.spec.terms]
        columns = [self._of_labels([j]) for j in range(data.labels.nlevels)]
        own = self._of_labels(range(data.labels.nlevels))
        first = [self._of_labels(units.columns)] if units and units.columns else []
        first += (terms or [own]) if units else []
        found = list[Groups]()
        for groups in (*first[:1], *columns, *terms):
            nested = (
                not len(constant_within(one.level.codes, other.level.codes)[1])
                for known in found
                for one, other in ((known, groups), (groups, known))
            )
            if len(groups.level.labels) >= (MIN_UNITS if found else 2) and not any(nested):
                found.append(groups)
        return found

    @cached_property
    def _residuals(self) -> Residuals:
        parts = self._parts
        eta = logits(parts.spec, parts.data, self.effects, "sequence", self._params)[0].mean
        subjects = self._keys[0].level.codes if self._keys else np.zeros(len(eta), dtype=int)
        return Residuals(parts, self._params, eta, subjects)

    def _varies(self, groups: Groups, name: str) -> bool:
        """Whether the model has a random effect on this coefficient between these groups."""
        spec = self._parts.spec
        levels = (spec.levels(self._parts.data)[e.term] for e in spec.effects if e.name == name)
        return any(same_groups(level.codes, groups.level.codes) for level in levels)

    def _variation(self) -> list[Check]:
        key = next(iter(self._parts.spec.schemes))
        if self._keys and len(self._keys[0].level.labels) < MIN_UNITS:
            return [Check("variation", note=f"there are fewer than {MIN_UNITS} independent units")]
        return [
            self._residuals.variation(groups.level.codes)._replace(name=groups.name)
            for groups in self._keys
            if not self._varies(groups, key)
        ]

    @cached_property
    def _common_stimuli(self) -> list[Stimulus]:
        """Those whose slope the subjects share."""
        names = self._parts.spec.covariates
        return [
            stimulus
            for stimulus in (self._stimuli if self._keys else ())
            if not self._varies(self._keys[0], names[stimulus.columns[0]])
        ]

    @cached_property
    def _steady_stimuli(self) -> list[Stimulus]:
        spec = self._parts.spec
        return [s for s in self._stimuli if spec.covariates[s.columns[0]] not in spec.drift]

    @cached_property
    def _first_lag(self) -> int:
        """Give the first lag that the weights do not reach; 0 if they reach far enough."""
        schemes = self._parts.spec.schemes
        spans = [span_of(scheme) or LAST_LAG for scheme in schemes.values() if scheme.of is None]
        last = max(spans, default=LAST_LAG)
        return last + 1 if last < LAST_LAG and EARLIER not in map(family, schemes) else 0

    def _omitted_columns(self) -> dict[str, list[Check]]:
        """Test the last trial's evidence, and a fading sum of the longer lags."""
        parts, data, columns, notes = self._parts, self._parts.data, {}, {}
        if (terms := [s for s in self._stimuli if not s.lagged]) and parts.adaptive:
            notes[HISTORY] = f"{parts.adaptive} follows from the responses"
        elif terms:
            columns[HISTORY] = self._params[own := all_columns(terms)] @ last_values(parts, own)
        if self._first_lag and parts.spec.lead:
            notes[LAGS] = "they reach back before a running start"
        elif self._first_lag and np.median(data.layout.sums(data.used)) < LAG_TRIALS:
            notes[LAGS] = f"it needs sequences of {LAG_TRIALS} trials"
        elif self._first_lag:
            lags = np.arange(1, LAST_LAG + 1)
            kernel = Kernel(FADING**lags * (lags >= self._first_lag))
            columns[LAGS] = data.history(EARLIER, kernel).lagged(data.x[None])[0]
        found = [
            *added_columns(self.fitted, columns),
            *(Check(n, note=t) for n, t in notes.items()),
        ]
        return {name: [check for check in found if check.name == name] for name in (HISTORY, LAGS)}

    def _drift(self) -> list[Check]:
        parts, found = self._parts, []
        if parts.unseen.any():
            return [Check(DRIFT, note="a model with drift cannot sum over missed responses")]
        if "Intercept" not in parts.spec.drift:
            why = "the weights' long memory makes slow swings too"
            found.append(self._residuals.drift() if parts.forgets else Check(DRIFT, note=why))
        if self._steady_stimuli:
            learning = self._residuals.learning(self._evidence(self._steady_stimuli))
            found.append(learning._replace(name=LEARNING))
        return found

    def _lapse(self) -> list[Check]:
        given = self._parts.data.given()
        if self._parts.spec.lapse or not (moves := (given != given[:, :1]).any(axis=0)).any():
            return []
        if not np.ptp(given[:, moves], axis=1).any():
            return [Check("lapse", note="the covariates take only two values")]
        return [self._residuals.lapse()]

    @cached_property
    def _tests(self) -> dict[str, list[Check]]:
        common = self._common_stimuli
        sensitivity = [self._residuals.sensitivity(self._evidence(common))] if common else []
        rows = {"variation": self._variation(), "sensitivity": sensitivity}
        rows |= self._omitted_columns() | {DRIFT: self._drift(), "lapse": self._lapse()}
        return {name: tests for name, tests in rows.items() if tests}

    @cached_property
    def _adjusted(self) -> dict[str, dict[str, float]]:
        """For each row that is made, its tests' p-values times their number (Bonferroni)."""
        made = {row: [t for t in tests if t.pvalue >= 0] for row, tests in self._tests.items()}
        return {
            row: {test.name: min(test.pvalue * len(tests), 1.0) for test in tests}
            for row, tests in made.items()
            if tests
        }

    def _level(self, row: str) -> float:
        """The last stimulus biases b the most for the trace that it leaves, so it has half."""
        others = len(self._adjusted.keys() - {HISTORY})
        if HISTORY not in self._adjusted:
            return FALSE_ALARMS / max(others, 2)
        return FALSE_ALARMS / 2 / (1 if row == HISTORY else others)

    def _failed(self, row: str) -> list[str]:
        tests = self._adjusted.get(row, {}).items()
        return [name for name, pvalue in tests if rejects(pvalue, self._level(row))]

    @cached_property
    def checks(self) -> list[Check]:
        found = []
        for row, tests in self._tests.items():
            if row not in self._adjusted:
                found.append(Check(row, note=tests[0].note))
                continue
            failed, note = self._failed(row), ""
            if failed and row == "variation" and len(self._keys) > 1:
                note = f"between the values of {listing(failed)}"
            elif LEARNING in failed and row == DRIFT:
                note = (
                    "in the rate and the sensitivity" if len(failed) > 1 else "in the sensitivity"
                )
            elif row == DRIFT and DRIFT not in self._adjusted[row]:
                note = "of the sensitivity alone"
            found.append(Check(row, min(self._adjusted[row].values()), note, self._level(row)))
        return found

    @cached_property
    def suspects(self) -> list[str]:
        """The departures whose checks fail."""
        rows = (
            self._failed(row) if row == DRIFT else [row] for row in self._tests if self._failed(row)
        )
        return [name for names in rows for name in names]

    @property
    def varying_items(self) -> list[Groups]:
        """The groupings, other than the subjects, between which b varies."""
        return [groups for groups in self._keys[1:] if groups.name in self._failed("variation")]

    def widening(self, departures: Collection[str]) -> Widening:
        """Allow for these.

        The default test allows for a b that varies between items. Since crossed terms leave no
        units, the model measures that only if it has nothing else to allow for.
        """
        names, key = self._parts.spec.covariates, next(iter(self._parts.spec.schemes))
        items = self.varying_items if len(departures) == 1 else []
        keys = [self._keys[0], *items] if "variation" in departures else []
        learning = all_columns(self._steady_stimuli).tolist() if LEARNING in departures else []
        return Widening(
            self._parts,
            varying_b=[groups for groups in keys if not self._varies(groups, key)],
            subjects=self._keys[0] if self._keys else None,
            varying=self._common_stimuli if "sensitivity" in departures else (),
            lagged=[s for s in self._stimuli if not s.lagged] if HISTORY in departures else (),
            first_lag=self._first_lag if LAGS in departures else 0,
            drift=(*(["Intercept"] if DRIFT in departures else []), *(names[j] for j in learning)),
            lapse="lapse" in departures,
        )
