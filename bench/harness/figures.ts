export function quantile(values: readonly number[], share: number): number {
  return values.toSorted((a, b) => a - b)[Math.max(0, Math.ceil(values.length * share) - 1)] ?? NaN;
}

export const median = (values: readonly number[]) => quantile(values, 0.5);

export const figure = (value: number, digits = 0) =>
  value.toLocaleString('en-US', { minimumFractionDigits: digits, maximumFractionDigits: digits });

/** The median, and the range if there are several runs. */
export function spread(values: readonly number[], digits = 0): string {
  const [low, middle, high] = [0, 0.5, 1].map((share) => figure(quantile(values, share), digits));
  return values.length > 1 ? `${middle} (${low} to ${high})` : `${middle}`;
}
