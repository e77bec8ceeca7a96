/**
 * A priority queue in which each small whole-number id has at most one time. A binary heap;
 * equal times come out in order of id.
 */
export class Agenda {
  /** The earliest time, or Infinity. */
  firstTime = Number.POSITIVE_INFINITY;
  private readonly ids: number[] = [];
  private readonly times: number[] = [];
  private readonly places: number[] = [];

  get firstId(): number {
    return this.ids[0];
  }

  /** Gives `id` a time, or a new one. Infinity takes it off the agenda. */
  set(id: number, time: number): void {
    const { ids, times, places } = this;
    while (places.length <= id) places.push(-1);
    const place = places[id];
    if (time !== Number.POSITIVE_INFINITY) this.settle(place < 0 ? ids.length : place, id, time);
    else if (place >= 0) {
      places[id] = -1;
      const lastId = ids.pop() as number;
      const lastTime = times.pop() as number;
      if (lastId !== id) this.settle(place, lastId, lastTime);
    }
    this.firstTime = times.length > 0 ? times[0] : Number.POSITIVE_INFINITY;
  }

  /** Takes off the earliest id and returns it. */
  pop(): number {
    const id = this.ids[0];
    this.set(id, Number.POSITIVE_INFINITY);
    return id;
  }

  /** Moves the hole at `from` up or down to where the entry belongs, and puts it there. */
  private settle(from: number, id: number, time: number): void {
    const { ids, times } = this;
    let place = from;
    while (place > 0 && !this.precedes((place - 1) >> 1, id, time)) {
      const parent = (place - 1) >> 1;
      this.put(place, ids[parent], times[parent]);
      place = parent;
    }
    for (let child = 2 * place + 1; child < ids.length; child = 2 * place + 1) {
      if (child + 1 < ids.length && this.precedes(child + 1, ids[child], times[child])) child++;
      if (!this.precedes(child, id, time)) break;
      this.put(place, ids[child], times[child]);
      place = child;
    }
    this.put(place, id, time);
  }

  private precedes(place: number, id: number, time: number): boolean {
    return this.times[place] < time || (this.times[place] === time && this.ids[place] < id);
  }

  private put(place: number, id: number, time: number): void {
    this.ids[place] = id;
    this.times[place] = time;
    this.places[id] = place;
  }
}
