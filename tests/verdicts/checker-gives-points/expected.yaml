problem: puppet
verdict: partial
score: 12.5
score_unbounded: 350
