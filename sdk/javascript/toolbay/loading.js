/**
 * Lets modules call `Math.random` while they load, as many packages do to make up a key.
 *
 * They load when the component is built, where the engine has no source of randomness and traps.
 */

const random = Math.random;
let isLoading = true;
let draws = 0;

// It stays in place afterwards, since a module may have kept a reference to it.
Math.random = () => (isLoading ? (++draws * Math.SQRT2) % 1 : random());

/** From now on `Math.random` is the engine's own. */
export function finishLoading() {
  isLoading = false;
}
