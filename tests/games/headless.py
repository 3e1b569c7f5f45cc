"""Runs a pygame program with no display: `headless.py KEY FRAMES PICTURE PROGRAM ARGUMENTS...`.

It holds KEY, saves the screen every FRAMES frames, and closes the window when standard input closes.
"""

import os
import runpy
import sys
import threading
from collections import defaultdict
from itertools import count

os.environ.update(SDL_VIDEODRIVER="dummy", SDL_AUDIODRIVER="dummy", PYGAME_HIDE_SUPPORT_PROMPT="1")

import pygame

key, frames, picture = sys.argv[1:4]
del sys.argv[:4]
flips, closing = count(), threading.Event()


def flip():
    if next(flips) % int(frames) == int(frames) - 1:
        pygame.image.save(pygame.display.get_surface(), picture + ".new.bmp")
        os.replace(picture + ".new.bmp", picture)
    if closing.is_set():
        pygame.event.post(pygame.event.Event(pygame.QUIT))


pygame.display.flip = flip
pygame.key.get_pressed = lambda: defaultdict(bool, {getattr(pygame, key): True})
threading.Thread(target=lambda: (os.read(0, 1), closing.set()), daemon=True).start()
runpy.run_path(sys.argv[0], run_name="__main__")
