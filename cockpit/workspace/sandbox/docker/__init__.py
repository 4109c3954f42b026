"""The `docker` sandbox. Importing any module here loads the SDK, so do that on a thread."""
