"""SQL about the row `ep` of `episodes`, which gives its reward to the API and to leaderboards alike.

The reward is not stored, so it follows every rejudge and retry.
"""

# The submission that stands for the episode: its best scored one or, if none has a score, its final one.
BEST_SUBMISSION = """
    SELECT s.id, s.number, e.version_id, e.gpu, e.state, verdict, score, score_unbounded, cancelled_by,
           bool_or(problem_fault) OVER () AS problem_fault
    FROM submissions s JOIN evaluations e ON e.submission = s.id AND official
    WHERE s.group_id = ep.id AND (score IS NOT NULL OR s.id = ep.submission)
    ORDER BY score DESC NULLS LAST, score_unbounded DESC NULLS LAST, s.number DESC LIMIT 1"""
# Whether the judge lost the workspace after an evaluation, or failed on the final submission.
INTERRUPTED = """(ep.ending IS NOT DISTINCT FROM 'error' OR coalesce((
    SELECT state = 'error' OR cancelled_by = 'operator' FROM evaluations
    WHERE submission = ep.submission AND official), false))"""
