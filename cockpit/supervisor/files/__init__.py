"""The file tools. Cockpit works out what to write, and a small script in the sandbox reads and writes it."""
