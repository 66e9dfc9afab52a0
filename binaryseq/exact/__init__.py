"""The exact tests of Fidler and de Jonge (1983), and their distributions."""

from binaryseq.exact.arrangements import Arrangements
from binaryseq.exact.conditional import balance_statistic
from binaryseq.exact.selection import chosen_key, chosen_term, exchanges, prepare
from binaryseq.exact.standalone import balance_test, runs_test, wilcoxon_test
