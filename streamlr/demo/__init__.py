"""A made-up stream whose true weights are known, and a view of the model chasing them."""
