"""Eigenpairs, and the embeddings made of them."""
