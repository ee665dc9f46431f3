/** Talking to the server. Addresses are relative, so each carries the token in the page's own. */

/** @typedef {Record<string, string | number>} Query */

/**
 * Rows of numbers, one for each name.
 * @template Values
 * @typedef {object} Table
 * @property {Map<string, number>} rows
 * @property {number} columns
 * @property {Values} values
 */

/** The server answered, and said no. Any other error means that it was not reached. */
export class Refusal extends Error {
  /** @param {string} message @param {number} status */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** @param {string} path @param {Query} query @param {RequestInit} options */
export async function request(path, query = {}, options = {}) {
  const pairs = Object.entries(query).map(([key, value]) => [key, String(value)]);
  const response = await fetch(`api/${path}?${new URLSearchParams(pairs)}`, options);
  if (!response.ok) throw new Refusal(await response.text(), response.status);
  return response;
}

/** @param {string} path @param {Query} [query] @param {RequestInit} [options] */
export async function get(path, query, options) {
  return (await request(path, query, options)).json();
}

/** It is delivered even if the tab closes meanwhile. @param {string} path @param {object} body */
export function post(path, body) {
  const headers = { "Content-Type": "application/json" };
  return get(path, {}, { method: "POST", body: JSON.stringify(body), headers, keepalive: true });
}

/**
 * @template Values
 * @param {{ids: string[], columns: number, values: string}} answer
 * @param {new (buffer: ArrayBuffer) => Values} Kind
 * @returns {Table<Values>}
 */
export function unpack({ ids, columns, values }, Kind) {
  const text = atob(values);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return {
    rows: new Map(ids.map((id, row) => [id, row])),
    columns,
    values: new Kind(bytes.buffer),
  };
}
