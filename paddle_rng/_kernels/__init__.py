"""GPU kernels that are written at run time: samplers for Inductor to fuse, and attention."""
