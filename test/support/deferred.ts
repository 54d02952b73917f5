/** A promise that the test resolves when it chooses. */
export function deferred() {
  let resolve;
  return { promise: new Promise((done) => (resolve = done)), resolve };
}
