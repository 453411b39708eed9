"""Arrays, intervals and fitting, with nothing about models or teams."""
