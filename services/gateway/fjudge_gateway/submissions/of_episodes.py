"""SQL that gives an episode's reward to the API and to leaderboards alike.

The reward is not stored, so it follows every rejudge and retry. Each fragment is about the episode `ep`, one of its
submissions `s`, and that submission's official evaluation `e`.
"""

# The first in this order stands for the episode: its best scored submission or, if none has a score, its latest.
BEST_FIRST = "e.score DESC NULLS LAST, e.score_unbounded DESC NULLS LAST, s.number DESC"
# True for some submission if the judge lost the workspace after an evaluation, or failed on the final submission.
INTERRUPTED = """(ep.ending = 'error'
                  OR (s.id = ep.submission AND (e.state = 'error' OR e.cancelled_by = 'operator'))) IS TRUE"""
