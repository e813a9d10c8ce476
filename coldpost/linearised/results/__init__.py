"""The reports on linearised models. Each class below extends the one that it is indented under.

    linearised_report       what they all hold, and how they predict from a Jacobian
        network_report      `NetworkDiagnosis`
        glm_report          what labels and counts add: weights of their own
            classifier_report   `ClassifierDiagnosis`
            count_report        `CountDiagnosis`, and its `CountPrediction`

`held_out_discrete` scores labels and counts, for `validate`. Stored reports name their classes
by this package, so every one stays importable from here.
"""

from .classifier_report import ClassifierDiagnosis
from .count_report import CountDiagnosis, CountPrediction
from .network_report import NetworkDiagnosis

__all__ = ["ClassifierDiagnosis", "CountDiagnosis", "CountPrediction", "NetworkDiagnosis"]
