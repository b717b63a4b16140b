// The types of a form's fields. Each has `control` to draw it, `write` for a value's text, `read` for a text's
// value (null when empty; it throws a Mistake), and `describe` to show a value outside a form.

import { isName, parseExactly } from "../lib/api.js";
import { Mistake } from "../lib/errors.js";
import * as format from "../lib/format.js";
import { html } from "../lib/view.js";

function refuse(message) {
  throw new Mistake(message);
}

const bound = ({ control, text, onText }) => ({
  ...control,
  value: text,
  onInput: (event) => onText(event.target.value),
});
const PLAIN = { autocapitalize: "off", autocomplete: "off", spellcheck: false };
const line = (extra) => (props) => html`<input ...${PLAIN} ...${extra} ...${bound(props)} />`;
const area = (extra) => (props) => html`<textarea rows="3" ...${PLAIN} ...${extra} ...${bound(props)} />`;

/** `check(text)` may return what is wrong with it. */
export const text = ({ check, ...attributes } = {}) => ({
  control: line(attributes),
  write: (value) => value ?? "",
  read(typed) {
    const value = typed.trim();
    const wrong = value && check?.(value);
    return wrong ? refuse(wrong) : value || null;
  },
  describe: (value) => value,
});

const MAX_ID_LENGTH = 256;
const idMistake = (id) => [...id].length > MAX_ID_LENGTH && `Use at most ${MAX_ID_LENGTH} characters.`;
export const id = text({ check: idMistake });

/** What the API takes as a name: "Button test" becomes "button-test". A name that it takes is kept. */
function slugOf(words) {
  if (isName(words)) return words;
  const plain = words.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
  return plain
    .replace(/[^\w.]+/g, "-")
    .slice(0, 128)
    .replace(/^[-_.]+|-+$/g, "");
}

export const name = {
  ...text(),
  read: (typed) =>
    typed.trim() ? slugOf(typed.trim()) || refuse("Use some letters from a to z, or digits.") : null,
};

function readNumber(typed) {
  const plain = typed.trim().replace("−", "-");
  if (!plain) return null;
  // "1,500" is 1.5 in much of the world, and a budget is no place to guess.
  if (plain.includes(",")) refuse("Write it without commas, and with a dot for decimals, such as 1500.25.");
  const valid = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(plain) && Number.isFinite(Number(plain));
  return valid ? Number(plain) : refuse("Write a number, such as 25 or 0.5.");
}

/** Drops the error that binary fractions leave, as in 0.07 x 100. */
const tidy = (value) => Number(value.toPrecision(15));

/** The limits are in what is typed, which is the value divided by `per`. */
export function number({ min = -Infinity, max = Infinity, above = -Infinity, whole, per = 1, unit } = {}) {
  const input = line({ inputmode: min >= 0 || above >= 0 ? "decimal" : "text" });
  return {
    control: (props) =>
      unit ? html`<div class="joined">${input(props)}<span>${unit}</span></div>` : input(props),
    write: (value) => (value == null ? "" : String(tidy(value / per))),
    read(typed) {
      const value = readNumber(unit ? typed.replace(unit, "") : typed);
      if (value === null) return null;
      if (whole && !Number.isInteger(value)) refuse("Write a whole number.");
      if (value < min) refuse(`It must be at least ${format.exact(min)}.`);
      if (value <= above) refuse(`It must be more than ${format.exact(above)}.`);
      if (value > max) refuse(`It must be at most ${format.exact(max)}.`);
      return per === 1 ? value : tidy(value * per);
    },
    describe: (value) => format.exact(value / per) + (unit === "%" ? unit : unit ? ` ${unit}` : ""),
  };
}

export const percent = (max = 100) => number({ min: 0, max, per: 0.01, unit: "%" });

/** In seconds. Its text is a number and a unit. */
export const duration = ({ maxDays = 3650 } = {}) => ({
  control({ control, label, text: [amount, size], onText }) {
    const input = line({ inputmode: "decimal" });
    const onChange = (event) => onText([amount, Number(event.target.value)]);
    return html`<div class="joined">
      ${input({ control, text: amount, onText: (typed) => onText([typed, size]) })}
      <select aria-label="Unit of: ${label}" value=${size} onChange=${onChange}>
        ${format.TIME_UNITS.map(([each, unit]) => html`<option value=${each}>${unit}s</option>`)}
      </select>
    </div>`;
  },
  write(seconds) {
    const [size] = format.unitOf(seconds ?? 86400);
    return [seconds == null ? "" : String(seconds / size), size];
  },
  read([amount, size]) {
    const value = readNumber(amount);
    if (value === null) return null;
    if (value * size < 1) refuse("It must be at least 1 second.");
    if (value * size > maxDays * 86400) refuse(`It must be at most ${format.plural(maxDays, "day")}.`);
    return tidy(value * size);
  },
  describe: format.duration,
});

/** An RFC 3339 time, typed in the browser's own time zone. */
export const moment = {
  control({ control, text: value, onText }) {
    // A date without its time has no value, and must not pass for an empty field.
    const report = ({ target }) => onText(target.validity.badInput ? "unfinished" : target.value);
    const shown = value === "unfinished" ? "" : value;
    return html`<input type="datetime-local" ...${control} value=${shown} onInput=${report} onKeyUp=${report} />`;
  },
  write(value) {
    if (!value) return "";
    const date = new Date(value);
    return new Date(date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
  },
  read(typed) {
    if (!typed) return null;
    return Date.parse(typed) ? new Date(typed).toISOString() : refuse("Give both the date and the time.");
  },
  describe: format.moment,
};

export const checkbox = {
  labelsItself: true,
  control: ({ control, label, text: checked, onText }) =>
    html`<label class="check">
      <input type="checkbox" ...${control} checked=${checked} onChange=${(event) => onText(event.target.checked)} />
      ${label}
    </label>`,
  write: Boolean,
  read: Boolean,
  describe: (value) => (value ? "Yes" : "No"),
};

/** `options` are [value, label] pairs. The text is the value as JSON, so that any value will do. */
export const select = (options) => ({
  control: ({ control, text: value, onText }) =>
    html`<select ...${control} value=${value} onChange=${(event) => onText(event.target.value)}>
      ${options.map(([each, label]) => html`<option value=${JSON.stringify(each)}>${label}</option>`)}
    </select>`,
  write: (value) => JSON.stringify(value ?? options[0][0]),
  read: JSON.parse,
  describe: (value) => options.find(([each]) => each === value)?.[1] ?? value,
});

/** As `select`, with all in view. An option's third part explains it. */
export const radios = (options) => ({
  ...select(options),
  labelsItself: true,
  control({ control, label, text: chosen, onText }) {
    const option = ([value, title, explanation]) =>
      html`<label class="option">
        <input type="radio" name=${control.name} checked=${JSON.stringify(value) === chosen}
          onChange=${() => onText(JSON.stringify(value))} />
        <span>${title}<small class="muted">${explanation}</small></span>
      </label>`;
    return html`<fieldset tabindex="-1" aria-invalid=${control["aria-invalid"]}>
      <legend>${label}</legend>${options.map(option)}
    </fieldset>`;
  },
});

/** One on each line. A single line is split at commas, and a row from a spreadsheet at its tabs. */
export const list = ({ max = Infinity, check = idMistake } = {}) => ({
  control: area(),
  write: (values) => values?.join("\n") ?? "",
  read(typed) {
    const separator = /[\n\t]/.test(typed) ? /[\n\t]/ : ",";
    const items = typed
      .split(separator)
      .map((item) => item.trim())
      .filter(Boolean);
    const seen = new Set();
    for (const item of items) {
      if (seen.has(item)) refuse(`“${item}” is there twice.`);
      if (check(item)) refuse(check(item));
      seen.add(item);
    }
    if (items.length > max) refuse(`List at most ${format.count(max)}.`);
    return items.length ? items : null;
  },
  describe: (values) => values.join(", ") || "None",
});

function readJson(typed) {
  try {
    return parseExactly(typed);
  } catch {
    return refuse(
      'This is not valid JSON. Names and text need straight double quotes, as in {"text": "Hi"}.',
    );
  }
}

const writeJson = (value) => (value == null ? "" : JSON.stringify(value, null, Array.isArray(value) ? 0 : 2));

export const json = {
  control: area({ class: "code" }),
  write: writeJson,
  read: (typed) => (typed.trim() ? readJson(typed) : null),
};

function readFeature(typed) {
  const [, feature, value] =
    typed.trim().match(/^([^:=]+?)\s*[:=]\s*(.+)$/) ??
    refuse("Write each as name: value, such as device: ios.");
  const literal = /^(true|false|-?(0|[1-9]\d*)(\.\d+)?|".*")$/.test(value);
  return [feature, literal ? readJson(value) : value];
}

/** Lines of "name: value", or JSON. */
export const features = {
  ...json,
  read(typed) {
    if (/^\s*[[{]/.test(typed)) return readJson(typed);
    const pairs = typed.split(/\n|,(?=\s*[\w.]+\s*[:=])/).filter((each) => each.trim());
    return pairs.length ? Object.fromEntries(pairs.map(readFeature)) : null;
  },
};
