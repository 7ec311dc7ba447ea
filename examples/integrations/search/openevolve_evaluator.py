from fjudge.integrations.openevolve import evaluator

evaluate = evaluator("algorithmic/example-tour")
