"""What torch.compile and torch.export must know of a draw, and the draws that Inductor fuses."""
