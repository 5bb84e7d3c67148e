"""Users' files: models, arrays and stored documents."""
