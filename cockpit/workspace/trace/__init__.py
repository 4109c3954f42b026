"""From strace's lines to what a command read, wrote, ran and connected to."""
