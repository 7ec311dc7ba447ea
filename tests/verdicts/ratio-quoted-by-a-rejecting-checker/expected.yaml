problem: sum
verdict: wrong_answer
score: 0
details: "found Ratio: 1.0"
