problem: dialogue
verdict: memory_limit
score: 0
