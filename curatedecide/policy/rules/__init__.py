"""One file for each way to combine, cut or stop. Each defines `RULE`."""
