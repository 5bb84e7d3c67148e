"""The adapters of the built-in backends, each named after its runtime."""
