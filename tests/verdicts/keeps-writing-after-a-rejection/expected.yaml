problem: dialogue
verdict: wrong_answer
score: 0
details: killed by signal 13
