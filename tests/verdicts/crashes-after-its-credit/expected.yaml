problem: dialogue
verdict: runtime_error
score: 0
