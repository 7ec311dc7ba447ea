"""The records of the HTTP API. Public: later releases add fields, and never take one away."""

from fjudge.api.basics import *
from fjudge.api.challenge import *
from fjudge.api.episodes import *
from fjudge.api.operating import *
from fjudge.api.problems import *
from fjudge.api.reports import *
from fjudge.api.runs import *
from fjudge.api.submissions import *
