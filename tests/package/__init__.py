"""The build, the manual, and the package as a whole."""
