problem: dialogue
verdict: output_limit
score: 0
