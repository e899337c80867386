"""The private parts of torch that this library uses. Nothing here imports the rest of it."""
