problem: dialogue
verdict: partial
score: 50
