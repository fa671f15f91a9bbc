// JSON whose numbers keep every digit. One that a double would round is carried as a marked string.

/** It is random, so that no text in the data can pass for a number. */
const MARK = `#${crypto.getRandomValues(new Uint32Array(3)).join("-")}#`;
const MARKED = new RegExp(`"${MARK}([^"]+)"`, "g");
const MAY_ROUND = /[\d.]{16}|\de[+-]?\d{3}/i;
/** A pattern for a whole string would overflow the stack on a long one. */
const ESCAPE_QUOTE_OR_NUMBER = /\\.|"|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:e[+-]?\d+)?/gi;

/** @param {string} text @returns {any} */
export function parse(text) {
  let isInString = false;
  /** @param {string} token */
  const protect = (token) => {
    if (token === '"') isInString = !isInString;
    const rounds = !isInString && MAY_ROUND.test(token) && String(Number(token)) !== token;
    return rounds ? `"${MARK}${token}"` : token;
  };
  return JSON.parse(MAY_ROUND.test(text) ? text.replace(ESCAPE_QUOTE_OR_NUMBER, protect) : text);
}

/** @param {string} text @returns {Json | undefined} */
export function tryParse(text) {
  try {
    return parse(text);
  } catch {
    return undefined;
  }
}

/** @param {unknown} value @param {number} [indent] */
export function stringify(value, indent) {
  return JSON.stringify(value, null, indent).replace(MARKED, "$1");
}

/** @param {Json} value @returns {value is string} */
export function isText(value) {
  return typeof value === "string" && !value.startsWith(MARK);
}

/** A text as it is, and anything else as JSON. @param {Json} value @param {number} [indent] */
export function asText(value, indent) {
  return isText(value) ? value : stringify(value, indent);
}

/** One with further fields is plain data, and must be shown whole. @param {any} value @returns {value is StoredFile} */
export function isFile(value) {
  const isNamed = [value?.$file, value?.name, value?.type].every(isText) && typeof value.size === "number";
  return isNamed && /^\w+$/.test(value.$file) && Object.keys(value).length === 4;
}

/** @param {Json} value @returns {StoredFile[]} */
export function filesIn(value) {
  if (isFile(value)) return [value];
  return value && typeof value === "object" ? Object.values(value).flatMap(filesIn) : [];
}
