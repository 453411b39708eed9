"""One file for each kind of SCORES argument. Each defines `IMPORTER`."""
