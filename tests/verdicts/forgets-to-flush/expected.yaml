problem: dialogue
verdict: time_limit
score: 0
hint: idle
