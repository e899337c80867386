"""The private parts of torch that we use. Nothing here imports the rest of paddle_rng."""
