"""FrontierCS's research tasks: a solution file, scored by the task's own evaluator."""
