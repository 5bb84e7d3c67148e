"""A case is a model with the calls to make on it. This package evaluates cases and cuts them into smaller ones."""
