"""Programs that run inside a sandbox. They import only the standard library and each other."""
