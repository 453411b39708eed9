"""Tasks, threads and queues, with nothing about models or teams."""
