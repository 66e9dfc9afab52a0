"""Redraw the nine figures of Karavarsamis and others' slides on the score test.

Usage: python figures.py [folder] [simulations at each effect]
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import stats

import occupancy

FOLDER = Path(sys.argv[1] if len(sys.argv) > 1 else "figures")
SIMULATIONS = int(sys.argv[2]) if len(sys.argv) > 2 else 50_000
DESIGN = {"p": 0.5, "sites": 50, "visits": 3}
EFFECTS = np.arange(37) / 40
CUTOFF = stats.chi2.isf(0.05, 1)
EFFECT = r"effect $R$, where $\psi_2 = \psi_1 (1 - R)$"
NAMES = {
    "wald": "Wald",
    "lr": "likelihood ratio",
    "score_expected": "score, expected",
    "score_observed": "score, observed",
    "score_modified": "score, modified rule",
}


def new(title, xlabel, ylabel):
    _, ax = plt.subplots(figsize=(6.4, 4), layout="constrained")
    ax.set(title=title, xlabel=xlabel, ylabel=ylabel)
    return ax


def save(number, ax):
    ax.figure.savefig(FOLDER / f"figure{number}.png", dpi=100)
    plt.close(ax.figure)


def power_figure(number, curve, psi1, tests):
    ax = new(rf"Exact power at $\psi_1 = {psi1}$", EFFECT, "probability of rejection")
    for test, style in zip(tests, ["-", "-", "--", "-", "-"], strict=False):
        ax.plot(curve[test], style, label=NAMES[test])
    ax.plot(curve["undefined"], ":", color="grey", label="undefined")
    ax.set_ylim(0, 1)
    ax.legend(loc="upper left")
    save(number, ax)


FOLDER.mkdir(parents=True, exist_ok=True)
curves = {psi1: occupancy.power_curve(psi1, EFFECTS, **DESIGN) for psi1 in (0.8, 0.4)}
truths = {effect: (0.8, 0.8 * (1 - effect)) for effect in EFFECTS}
limits = {effect: occupancy.limit_information(psi, **DESIGN) for effect, psi in truths.items()}
draws = pd.concat(
    {
        effect: occupancy.simulate_statistics(psi, **DESIGN, n_simulations=SIMULATIONS, rng=seed)
        for seed, (effect, psi) in enumerate(truths.items())
    }
).dropna()

power_figure(1, curves[0.8], 0.8, list(NAMES)[:4])

ax = new("The two score statistics", EFFECT, "")
ratio = (draws["score_expected"] / draws["score_observed"]).groupby(level=0).median()
ax.plot(ratio, label="median of $T_E / T_O$")
ax.plot(curves[0.8]["negative"], label="share of negative $T_O$")
ax.axhline(0, color="grey", linewidth=0.8)
ax.legend()
save(2, ax)

ax = new("Observed information at the restricted fit", EFFECT, "eigenvalue")
medians = draws.filter(like="eigenvalue").groupby(level=0).median()
for j in range(4):
    ax.plot(medians.iloc[:, j], color=f"C{j}")
    ax.plot(EFFECTS, [limit.eigenvalues[j] for limit in limits.values()], "--", color=f"C{j}")
ax.axhline(0, color="grey", linewidth=0.8)
ax.set_ylim(-50, 700)
ax.legend(ax.lines[:2], ["median of simulations", "limit"])
save(3, ax)

ax = new("The score test's quadratic form in the limit", EFFECT, "1 / non-zero eigenvalue")
ax.plot(EFFECTS, [1 / limit.eigenvalue for limit in limits.values()])
ax.axhline(0, color="grey", linewidth=0.8)
save(4, ax)

# The same eigenvalue, with each data set's own information at the limit of the restricted fit.
limit, m = limits[0.6], np.eye(3)[[0, 1, 0, 2]]
inverses = []
for row in draws.loc[0.6].to_numpy()[:1000]:
    model = occupancy.TwoSampleOccupancy.from_totals(50, 3, row[:2], row[2:4])
    j = -model.hessian(m @ limit.restricted.to_numpy())
    form = np.linalg.inv(j) - m @ np.linalg.solve(m.T @ j @ m, m.T)
    inverses.append(1 / np.trace(form @ limit.score_covariance.to_numpy()))
ax = new("Single data sets at $R = 0.6$", "simulation", "1 / non-zero eigenvalue")
ax.plot(inverses, ".", markersize=3)
ax.axhline(0, color="grey", linewidth=0.8)
save(5, ax)

figure, panels = plt.subplots(
    2, 2, figsize=(6.4, 5), sharex=True, sharey=True, layout="constrained"
)
for ax, effect in zip(panels.flat, (0.0, 0.25, 0.5, 0.75), strict=True):
    some = draws.loc[effect][:1000]
    ax.plot(some["score_expected"], some["score_observed"].clip(-40, 40), ".", markersize=2)
    ax.axhline(CUTOFF, color="grey", linewidth=0.8)
    ax.axvline(CUTOFF, color="grey", linewidth=0.8)
    ax.set_title(f"$R = {effect:g}$")
figure.supxlabel("$T_E$")
figure.supylabel(r"$T_O$, clipped at $\pm 40$")
save(6, ax)

ax = new("The modified rule rejects outside the band", EFFECT, r"$T_O$, clipped at $\pm 40$")
some = draws.groupby(level=0).head(150)
ax.axhspan(0, CUTOFF, color="C1", alpha=0.3)
ax.plot(
    some.index.get_level_values(0),
    some["score_observed"].clip(-40, 40),
    ".",
    markersize=2,
    alpha=0.5,
)
save(7, ax)

power_figure(8, curves[0.8], 0.8, list(NAMES))
power_figure(9, curves[0.4], 0.4, list(NAMES))

positive = draws[draws["score_observed"] > 0]
agree = (positive["score_observed"] > CUTOFF) == (positive["score_expected"] > CUTOFF)
only_observed = (positive["score_observed"] > CUTOFF)[~agree].mean()
print(f"Median T_E / T_O at R = 0: {ratio[0.0]:.3f}")
print(f"Positive eigenvalues at R = 0.6: {np.mean(np.array(inverses) > 0):.1%}")
print(f"Where T_O > 0 the tests agree in {agree.groupby(level=0).mean().min():.1%} or more")
print(f"T_O alone rejects in {only_observed:.1%} of the disagreements")
for psi1, curve in curves.items():
    print(f"psi1 = {psi1}", curve[::4].round(3).to_string(), sep="\n")
