"""Judge a diagonal fit: whether its error bars are too wide, what T to use, and what to doubt.

`diagnose` takes a linear regression through four steps. Read the files in this order:

    regression    checks the arguments, fits, and runs the next three steps
    1. Leave each row, or each group of rows, out of the fit.
       groups        says which rows leave together
       variances     takes the rows through the formulas, by the quickest route that is accurate
       leaving_out   holds those formulas, and the temperature that follows from them
    2. Look for reasons to doubt that temperature.
       checklist     says which checks run, and in what order
       row_checks    holds the checks on the model and its rows
       own_fit       holds the checks on a noise, a mean or variances that the caller brought
       cautions      defines what a check returns: a sentence that has a kind
    3. Build the report.
       results       is the report on a regression
       report        is what all reports share: the verdict, the advice and their layout
       saving        writes a report as a web page
    4. Later, and only if the caller asks, score the advice on held-out rows.
       held_out      scores any way of predicting at those rows
       training_rows notices slips, such as rows that the fit has seen
       candidates    lists the advice and its rivals, and ranks them
       tuning        chooses the settings of those that have any
       validation    is the result, which prints the ranking and applies the winner

`progress` shows a bar for slow work. `coldpost.linearised` has a first step of its own, and shares
most of the rest.
"""

from .cautions import Caution
from .regression import diagnose, diagnose_fit
from .report import LeftOut
from .results import ByPosterior, Diagnosis, Overconfidence
from .validation import Validation

__all__ = [
    "diagnose",
    "diagnose_fit",
    "ByPosterior",
    "Caution",
    "Diagnosis",
    "LeftOut",
    "Overconfidence",
    "Validation",
]
