"""Where draws get their randomness: generators, seeding, blocks, and saving and repeating those."""
