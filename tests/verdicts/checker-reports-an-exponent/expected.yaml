problem: puppet
verdict: partial
score: 0.001
