"""Seeded random event graphs, in the format that `meshnode order` reads."""

import random

STYLES = ("sparse", "mixed", "dense", "lockstep", "contested")


def random_graph(seed, members=None, events=None, style=None, forkers=None):
    """A graph of 1 to 10 members, of whom up to f fork. What is not given is drawn from the seed.

    A sparse event has one other-parent and a dense one nearly all. In lockstep, members create events in
    waves and hear most of the wave before, as on a LAN. In a contested graph f members are heard so seldom
    that votes on their witnesses split. Some members start late or fall silent for a while.
    """
    rng = random.Random(seed)
    count = members or rng.randint(1, 10)
    names = [chr(ord("A") + index) for index in range(count)]
    style = style or rng.choice(STYLES)
    total = events or count * (24 if style in ("sparse", "contested") else 14)
    faulty = (count - 1) // 3
    forking = rng.sample(
        names, rng.choice([0, faulty, rng.randint(0, faulty)]) if forkers is None else forkers
    )
    absences = {name: _absence(rng, total) for name in rng.sample(names, rng.randint(0, max(faulty, 1)))}
    staleness = rng.choice([0, 0.1, 0.4])
    faint = []
    if style == "contested":
        faint, absences = rng.sample(names, faulty), {}

    created = {name: [] for name in names}
    graph = []
    while len(graph) < total:
        present = [name for name in names if len(graph) not in absences.get(name, ())] or names
        wave = rng.sample(present, len(present) if style == "lockstep" else 1)
        heard = {name: list(own) for name, own in created.items() if own}
        for creator in wave:
            own = created[creator]
            self_parent = own[-1] if own else None
            if creator in forking and rng.random() < 0.3:
                self_parent = rng.choice([None, *own][-4:])
            others = [
                name
                for name in heard
                if name != creator and (name not in faint or rng.random() < 0.5 / count)
            ]
            other_parents = [
                _recent(rng, heard[name], 0.5 if name in forking else staleness)
                for name in rng.sample(others, min(len(others), _fan_in(rng, style, count)))
            ]
            name = f"{creator.lower()}{len(own)}.{seed}"  # the seed varies the hashes, and so the coins
            own.append(name)
            graph.append(
                {"name": name, "creator": creator, "self_parent": self_parent, "other_parents": other_parents}
            )
    return {"members": names, "events": graph}


def shuffled(graph, seed):
    """The same graph in another order of arrival, parents first. One member's events tend to come last."""
    rng = random.Random(seed)
    laggard = rng.choice([None, *graph["members"]])
    waiting, arrived = list(graph["events"]), {}
    while waiting:
        ready = [
            event
            for event in waiting
            if all(
                name is None or name in arrived for name in [event["self_parent"], *event["other_parents"]]
            )
        ]
        event = rng.choice([event for event in ready if event["creator"] != laggard] or ready)
        waiting.remove(event)
        arrived[event["name"]] = event
    return {**graph, "events": list(arrived.values())}


def _absence(rng, total):
    """When a member creates nothing: at the start, in the middle, or from some point on."""
    start, end = sorted(rng.sample(range(total + 1), 2))
    return rng.choice([range(end), range(start, end), range(end, total)])


def _fan_in(rng, style, members):
    if rng.random() < 0.05:
        return 0
    if style == "sparse":
        return 1
    return rng.randint(1, members) if style == "mixed" else rng.randint(2 * members // 3, members + 2)


def _recent(rng, names, staleness):
    age = 1
    while age < len(names) and rng.random() < staleness:
        age += 1
    return names[-age]
