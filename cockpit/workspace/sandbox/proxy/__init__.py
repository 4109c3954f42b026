"""The host's side of `--network ask`: an HTTP proxy that lets a connection out only with permission."""
