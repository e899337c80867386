"""Each stream's numbers, against its definition, real Paddle and recorded vectors."""
