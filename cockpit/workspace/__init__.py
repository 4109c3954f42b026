"""Where commands run and what they do there: `sandbox`, `trace`, `snapshots` and `findings`."""
