"""A game whose score depends on everything that a recording must keep."""

SCHEMA = {"controls": [{"name": "push", "type": "uint8", "max": 9}]}


def init(players):
    return {"total": 0, "tick": -1}


def step(state, tick):
    total = state["total"] + tick.random.randrange(3) + tick.order[0]
    total += sum(each.controls["push"] for each in tick.inputs)
    total += sum(len(each.data) for each in tick.messages) + sum(each.value[0] for each in tick.draws)
    return {"total": total, "tick": tick.number}


def score(state):
    return state["total"]


def view(state):
    """The colour of the top left corner tells the tick."""
    return [
        {"shape": "rect", "x": 0, "y": 0, "w": 100, "h": 100, "color": f"#{state['tick'] + 1:06x}"},
        {"shape": "circle", "x": 320, "y": 180, "r": 40, "color": "#ff0000"},
        {"shape": "line", "x": 400, "y": 300, "x2": 600, "y2": 300, "width": 20, "color": "#00ff00"},
        {"shape": "text", "x": 120, "y": 20, "text": "<b>tally</b>"},
    ]
