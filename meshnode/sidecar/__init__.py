"""The protocol that games speak to their node: one JSON object per line."""
