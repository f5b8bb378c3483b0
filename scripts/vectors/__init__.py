"""The parts of scripts/make_vectors.py."""
