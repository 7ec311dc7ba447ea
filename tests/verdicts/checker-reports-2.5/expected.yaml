problem: puppet
verdict: accepted
score: 100
score_unbounded: 250
