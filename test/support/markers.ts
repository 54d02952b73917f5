import { MARKERS, shopTicket } from './shop-pipeline.ts';

/** Text that is sealed, by where a test plants it. */
export const SEALED = {
  ...MARKERS,
  order: 'O-private',
  decided: 'a private remark',
  corrected: 'card-5500-0000',
  message: 'Only the cushion was damaged',
  result: '918273645546372',
};

/** The console's tokens, and the same roles as `INTENTGATE_ROLES`. */
export const ROLES = { viewer: 'view', replayer: 'view,replay', approver: 'view,approve', revealer: 'view,reveal' };

/** The names of the markers in a text, in alphabetical order. */
export const markersIn = (text) =>
  Object.keys(SEALED)
    .filter((name) => text.toLowerCase().includes(SEALED[name].toLowerCase()))
    .toSorted();

export const marked = (id, cents?) => shopTicket(id, cents, { order_id: `${SEALED.order}-${id}` });
