problem: puppet
verdict: wrong_answer
score: 0
