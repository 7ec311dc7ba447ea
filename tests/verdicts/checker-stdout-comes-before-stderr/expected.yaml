problem: puppet
verdict: partial
score: 25
