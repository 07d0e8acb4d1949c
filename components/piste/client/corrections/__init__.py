"""Plans and starts the runs that change the rows which tables already have."""
