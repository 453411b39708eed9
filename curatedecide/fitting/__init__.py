"""`fit`: from labelled messages to a team that has learnt from them."""
