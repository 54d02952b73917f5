/** A binary heap that gives the lowest `order` first. */
export class Heap<T extends { order: number }> {
  #items: T[] = [];

  get size(): number {
    return this.#items.length;
  }

  peek(): T | undefined {
    return this.#items[0];
  }

  push(item: T): void {
    const items = this.#items;
    let at = items.length;
    while (at > 0) {
      const parent = (at - 1) >> 1;
      if (items[parent]!.order <= item.order) break;
      items[at] = items[parent]!;
      at = parent;
    }
    items[at] = item;
  }

  pop(): T | undefined {
    const items = this.#items;
    const first = items[0];
    const last = items.pop();
    if (!last || items.length === 0) return first;
    let at = 0;
    for (let child = 1; child < items.length; child = 2 * at + 1) {
      if (child + 1 < items.length && items[child + 1]!.order < items[child]!.order) child++;
      if (last.order <= items[child]!.order) break;
      items[at] = items[child]!;
      at = child;
    }
    items[at] = last;
    return first;
  }

  keep(wanted: (item: T) => boolean): void {
    this.#items = this.#items.filter(wanted).sort((a, b) => a.order - b.order);
  }
}
