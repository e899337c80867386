"""What every sampler takes, gives and refuses, in any stream."""
