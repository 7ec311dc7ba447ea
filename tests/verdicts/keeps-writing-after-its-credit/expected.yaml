problem: dialogue
verdict: partial
score: 50
details: killed by signal 13
