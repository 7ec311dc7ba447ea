"""Maps each job type of the judge queue to the function that handles it."""

from fjudge.kinds.algorithmic.jobs import DIAGNOSE, GRADE
from fjudge.kinds.algorithmic.probes import PROBE
from fjudge.kinds.optimization.jobs import CHECK, SOLVE
from fjudge.worker.executor import Handlers
from fjudge_judge.algorithmic import case_grading, helper_diagnosis, helper_probing
from fjudge_judge.optimization import instance_grading, solution_checking

HANDLERS: Handlers = {
    GRADE: case_grading.grade,  # run a C++ solution on some of its cases
    DIAGNOSE: helper_diagnosis.diagnose,  # decide whether a checker or an interactor is broken
    PROBE: helper_probing.probe,  # test a checker or an interactor for the problem check
    SOLVE: instance_grading.solve,  # run an optimisation solver on one instance, and check its solution
    CHECK: solution_checking.check_upload,  # check an uploaded solution to one instance
}
