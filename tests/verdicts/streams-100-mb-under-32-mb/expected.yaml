problem: puppet
verdict: accepted
score: 100
