"""Protocols, results, the papers' tables and statistics."""
