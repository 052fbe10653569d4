#!/usr/bin/env python3
"""A parameter search that asks for more containers as results come in: each new best has its neighbours tried.

Run it as a master in the cluster with `covey run --app search.py`, or from anywhere else with `python3 search.py`.
"""

import covey

type Point = tuple[int, int]

# Stands in for a training run, which prints its loss.
TRIAL = "echo $((($1 - 3) * ($1 - 3) + ($2 + 2) * ($2 + 2) + 7))"


def search(master: covey.Master) -> None:
    waiting: list[Point] = []
    running: dict[str, Point] = {}
    seen: set[Point] = set()
    best: tuple[float, Point] = float("inf"), (0, 0)

    def propose(*points: Point) -> None:
        for point in set(points) - seen:
            print("ask", *point)
            seen.add(point)
            waiting.append(point)
            master.ask_more("trial", cpus=0.5)

    propose((0, 0))
    while waiting or running:
        news = master.news()
        for grant in news.granted:
            if grant.launched or not waiting:  # left by an earlier attempt of this master
                master.release(grant.id)
                continue
            x, y = running[grant.id] = waiting.pop()
            master.launch(grant, ["trial", str(x), str(y)], script=TRIAL)
        for end in news.completed:
            if end.id not in running:
                continue
            x, y = point = running.pop(end.id)
            if end.cause in ("node lost", "node stopped", "preempted", "expired", "not started"):
                seen.remove(point)
                propose(point)
            elif end.exit_code:
                raise SystemExit(f"the trial of {point} failed: {end.reason}")
            else:
                loss = float(master.stdout(end.id))
                print("result", x, y, loss)
                if loss < best[0]:
                    best = loss, point
                    propose((x - 1, y), (x + 1, y), (x, y - 1), (x, y + 1))
    print("best", *best[1], best[0])


def connect() -> covey.Master:
    try:
        return covey.Master.attach()
    except covey.CoveyError as error:
        if error.code != "invalid":
            raise
    return covey.Master.register(name="search")


if __name__ == "__main__":
    with connect() as master:
        search(master)
