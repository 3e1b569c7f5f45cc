"""The game contract, and the prediction and rollback that make a networked game feel local."""

from meshnode.game.errors import GameError
from meshnode.game.module import Game
from meshnode.game.random import Random
from meshnode.game.runner import Runner
from meshnode.game.state import checksum
from meshnode.game.tick import Command, Input, Tick

__all__ = ["Command", "Game", "GameError", "Input", "Random", "Runner", "Tick", "checksum"]
