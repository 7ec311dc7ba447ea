problem: sum
verdict: wrong_answer
score: 0
