"""One file for each kind of `--data` argument. Each defines `SOURCE`."""
