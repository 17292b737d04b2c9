"""Random valid models, compiled and compared with their framework and the interpreter. See random_models.py."""
