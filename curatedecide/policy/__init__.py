"""Whom to ask next and how scores combine, and the team file that holds it."""
