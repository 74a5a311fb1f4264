"""The jobs and descriptions from which version 0.1.0's fixtures were recorded."""
