"""Text in and out of the generation engine, which knows only token ids."""
