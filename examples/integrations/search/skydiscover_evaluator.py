from fjudge.integrations.skydiscover import evaluator

evaluate = evaluator("algorithmic/example-tour")
