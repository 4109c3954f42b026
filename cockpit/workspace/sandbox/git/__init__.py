"""Git in a sandbox as the user has it, without their credentials and with no way to steer the host's git."""
