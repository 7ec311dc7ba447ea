"""`fjudge batch`. The judge is the record of what has been submitted, so a batch can be stopped at any moment."""
