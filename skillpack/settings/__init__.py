"""What the operator asked for: flags, the config file and the lock file."""
