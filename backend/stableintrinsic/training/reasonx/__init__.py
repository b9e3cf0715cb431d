"""ReasonX: train a judge on renders, then tune a model to agree with it on unlabelled photos."""
