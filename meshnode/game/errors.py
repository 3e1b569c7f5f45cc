class GameError(ValueError):
    """A game breaks the contract. The message is a sentence for its developer."""
