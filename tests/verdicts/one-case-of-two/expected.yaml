problem: sum
verdict: partial
score: 50
cases: [wrong_answer, accepted]
