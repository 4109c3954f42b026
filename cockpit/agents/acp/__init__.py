"""Outside agents. The Agent Client Protocol carries the conversation; they act only through `mcp`."""
