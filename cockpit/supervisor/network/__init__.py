"""What passes between a sandbox and the network, and who said that it may."""
