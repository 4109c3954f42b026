"""What a person should be told about a command's changes and its trace."""
