problem: sum
verdict: wrong_answer
score: 0
details: expected 731415927
