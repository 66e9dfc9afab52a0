"""Both models, each on real data."""

from statsmodels.datasets import macrodata

from binaryseq import SequentialLogit
from occupancy import TwoSampleOccupancy

# Blue grosbeaks in Georgia fields outside and inside a quail habitat scheme, 2001.
# The totals are from Mike Conroy's course material.
grosbeaks = TwoSampleOccupancy.from_totals(
    sites=(27, 14), visits=3, detected=(23, 10), detections=(42, 18), labels=("outside", "inside")
)
print(grosbeaks.fit().summary(), end="\n\n")

# If US unemployment rose in one quarter, is it more likely to rise in the next? (1959 to 2009)
quarters = macrodata.load_pandas().data
quarters["rose"] = quarters["unemp"].diff() > 0
res = SequentialLogit.from_formula("rose ~ 1", quarters[1:]).fit()
print(res.summary(), end="\n\n")
for test in (res.score_test(), res.wald_test(), res.lr_test(), res.exact_test()):
    print(f"{test.name:<34} {test.statistic:7.2f}   p = {test.pvalue:.2g} ({test.source})")
