// The one way to build a form: a list of fields, and a function that is given their values.
//
// A field is {name, label, type, value?, hint?, required?, advanced?, half?, path?}. Its `type`, from inputs.js,
// turns the value into text and back. Its `name` (or `path`) is the API's, so that the API's errors find it.

import { Mistake, causesOf, withSubject } from "../lib/errors.js";
import { refreshAll } from "../lib/live.js";
import { askForKey } from "../lib/session.js";
import { html, useEffect, useId, useLayoutEffect, useRef, useState } from "../lib/view.js";
import { toastFailure } from "./toast.js";

/** What was typed into forms that were closed or left, by their `draft` names. */
const drafts = new Map();

/** What `submit` returns to leave the form as it is, as when the user says no to a question. */
export const CANCELLED = Symbol("cancelled");

/** Gives each field its text, and either the value of that text or the mistake in it. */
function readFields(fields, typed) {
  return fields.filter(Boolean).map((field) => {
    const saved = field.type.write(field.value);
    const text = typed.get(field.name) ?? saved;
    const changed = JSON.stringify(text) !== JSON.stringify(saved);
    try {
      // Text is not exact for every value, so a field that was left alone keeps the value that it had.
      const value = changed || field.value == null ? field.type.read(text) : field.value;
      if (field.required && value == null) throw new Mistake("Fill this in.");
      return { ...field, text, changed, value };
    } catch (error) {
      if (!(error instanceof Mistake)) throw error;
      return { ...field, text, changed, value: null, mistake: error.message };
    }
  });
}

const valuesOf = (fields) => Object.fromEntries(fields.map(({ name, value }) => [name, value]));

/** Fields may depend on values, and those fields' values may bring further fields. */
function resolve(fields, typed) {
  if (Array.isArray(fields)) return readFields(fields, typed);
  let read = [];
  for (let depth = 0; depth < 3; depth++) read = readFields(fields(valuesOf(read)), typed);
  return read;
}

/** The messages by field name. Those that belong to no field are under "". */
function placeErrors(error, fields) {
  const within = (inner, outer) => `${inner}.`.startsWith(`${outer}.`);
  const errors = new Map();
  for (const cause of causesOf(error)) {
    const related = ({ name, path = name }) => within(cause.path, path) || within(path, cause.path);
    const field = fields.find(({ name }) => name === cause.path) ?? fields.find(related);
    const [name, message] = field ? [field.name, cause.message] : ["", withSubject(cause)];
    errors.set(name, errors.has(name) ? `${errors.get(name)} ${message}` : message);
  }
  return errors;
}

function Field({ field, error, onText }) {
  const id = useId();
  const { name, label, type, text, hint, half } = field;
  const control = {
    id,
    name,
    placeholder: field.placeholder,
    "aria-required": field.required,
    "aria-invalid": Boolean(error),
    "aria-describedby": `${id}-error ${id}-hint`,
  };
  return html`<div class="field ${half ? "half" : ""}">
    ${!type.labelsItself && html`<label for=${id}>${label}</label>`}
    ${type.control({ control, label, text, onText })}
    <p class="error" id="${id}-error">${error}</p>
    <small class="muted" id="${id}-hint">${hint}</small>
  </div>`;
}

/**
 * `fields` is a list, or a function of the values so far. So is `intro`, the text above them.
 * `submit(values, changes)` gets every value, and those that the user changed. It runs once at a time.
 * With a `draft` name, what was typed outlives the form until it has been submitted.
 * `what` names the action if it fails after the form has closed.
 * After each submission the page's data is read again, unless the form is `readOnly`.
 */
export function Form({ fields = [], intro, action, what = action, danger, draft, submit, onDone, readOnly }) {
  const [typed, setTyped] = useState(() => drafts.get(draft) ?? new Map());
  const [restored, setRestored] = useState(typed.size > 0);
  const [failure, setFailure] = useState({ errors: new Map() });
  const [busy, setBusy] = useState(false);
  const element = useRef();
  const state = useRef({ mounted: true }).current;
  const shown = resolve(fields, typed);
  const { errors } = failure;
  state.typed = typed;

  useEffect(() => () => (state.mounted = false), []);
  useLayoutEffect(() => {
    if (!failure.fresh) return;
    const target = element.current.querySelector("[aria-invalid=true], .failure");
    target.closest("details")?.setAttribute("open", "");
    target.focus({ preventScroll: true });
    (target.closest(".field") ?? target).scrollIntoView({ block: "center" });
  }, [failure]);

  function remember(next) {
    state.typed = next;
    if (draft) drafts.set(draft, next);
    setTyped(next);
  }

  function onText(name, text) {
    remember(new Map(state.typed).set(name, text));
    if (errors.has(name)) setFailure({ errors: new Map([...errors].filter(([each]) => each !== name)) });
  }

  function discard() {
    remember(new Map());
    setRestored(false);
  }

  async function onSubmit(event) {
    event.preventDefault();
    if (state.busy) return;
    const read = resolve(fields, state.typed);
    const mistakes = read.filter(({ mistake }) => mistake).map(({ name, mistake }) => [name, mistake]);
    setFailure({ errors: new Map(mistakes), fresh: mistakes.length > 0 });
    if (mistakes.length) return;
    setBusy((state.busy = true));
    try {
      const result = await submit(valuesOf(read), valuesOf(read.filter(({ changed }) => changed)));
      if (result === CANCELLED) return;
      drafts.delete(draft);
      onDone?.();
    } catch (error) {
      if (error.status === 401) askForKey(error);
      if (state.mounted) setFailure({ errors: placeErrors(error, read), fresh: true });
      else toastFailure(what, error);
    } finally {
      setBusy((state.busy = false));
      if (!readOnly) refreshAll();
    }
  }

  const row = (field) =>
    html`<${Field} key=${field.name} field=${field} error=${errors.get(field.name)}
      onText=${(text) => onText(field.name, text)} />`;
  const advanced = shown.filter((field) => field.advanced);
  const text = typeof intro === "function" ? intro(valuesOf(shown)) : intro;
  return html`<form ref=${element} novalidate aria-busy=${busy} onSubmit=${onSubmit}>
    ${text && html`<div class="intro">${text}</div>`}
    ${
      restored &&
      html`<p class="notice accent restored">
      What you typed earlier is still here.<button type="button" onClick=${discard}>Discard it</button>
    </p>`
    }
    ${shown.filter((field) => !field.advanced).map(row)}
    ${
      advanced.length > 0 &&
      html`<details><summary>Advanced</summary><div class="fields">${advanced.map(row)}</div></details>`
    }
    ${errors.has("") && html`<p class="notice bad failure" role="alert" tabindex="-1">${errors.get("")}</p>`}
    <footer><button class=${danger ? "danger" : "primary"}>${action}</button></footer>
  </form>`;
}
