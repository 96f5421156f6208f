// Building the page. Names from a profile only ever become text nodes and attribute values.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | boolean>} attributes
 * @param {Child[]} children
 */
export function element(tag, attributes = {}, ...children) {
    const made = document.createElement(tag);
    for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
    fill(made, children);
    return made;
}

/**
 * @param {Element} parent
 * @param {Child[]} children
 */
export function fill(parent, children) {
    parent.replaceChildren();
    for (const child of children) if (child) parent.append(child);
}

/** @type {Set<() => () => void>} */
const awaitedDrawings = new Set();

function drawAll() {
    const measures = [...awaitedDrawings];
    awaitedDrawings.clear();
    for (const draw of measures.map((measure) => measure())) draw();
}

/**
 * A function that asks for a drawing. However often one event asks, it is made once, after the event's handler. All
 * measure before any draws, since the browser lays the page out again to measure it after a change.
 * @param {() => () => void} measure reads the sizes, and returns what draws
 */
export function coalesced(measure) {
    return () => {
        if (awaitedDrawings.size === 0) queueMicrotask(drawAll);
        awaitedDrawings.add(measure);
    };
}

/** @param {string} id */
export function byId(id) {
    return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} id */
export function inputById(id) {
    return /** @type {HTMLInputElement} */ (byId(id));
}

/**
 * @param {Record<string, string | number | boolean>} attributes
 * @param {() => void} action
 * @param {Child[]} children
 */
export function button(attributes, action, ...children) {
    const made = element('button', attributes, ...children);
    made.addEventListener('click', action);
    return made;
}

/**
 * Wires a row of buttons of which one is pressed, and returns a function that shows a choice.
 * @template {string} Value
 * @param {string} id
 * @param {(value: Value) => void} choose
 * @returns {(value: Value) => void}
 */
export function choice(id, choose) {
    const buttons = [...byId(id).querySelectorAll('button')];
    for (const one of buttons) one.addEventListener('click', () => choose(/** @type {Value} */ (one.value)));
    return (value) => buttons.forEach((one) => one.setAttribute('aria-pressed', String(one.value === value)));
}

/** @param {string} colour */
export function swatch(colour) {
    return element('i', {class: 'swatch', style: `background: ${colour}`});
}

/**
 * The colour that the style sheet's variable has in the current theme.
 * @param {string} name
 */
export function themeColour(name) {
    const probe = byId('colour-probe');
    probe.style.color = `var(--${name})`;
    return getComputedStyle(probe).color;
}

/**
 * Clears a canvas and gives it a size in CSS pixels, which are then its drawing unit.
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
export function resetCanvas(canvas, width, height) {
    canvas.width = Math.round(width * devicePixelRatio);
    canvas.height = Math.round(height * devicePixelRatio);
    canvas.style.width = `${width}px`;
    canvas.style.height = `${height}px`;
    const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
    pen.scale(devicePixelRatio, devicePixelRatio);
    return pen;
}

/**
 * @param {MouseEvent} pointer
 * @param {Child[]} lines
 */
export function showTooltip({clientX, clientY}, lines) {
    const tooltip = byId('tooltip');
    fill(tooltip, lines.map((line) => line && element('div', {}, line)));
    tooltip.hidden = false;
    const {width, height} = tooltip.getBoundingClientRect();
    const left = Math.max(0, Math.min(clientX + 14, document.documentElement.clientWidth - width - 8));
    const top = clientY + 18 + height < innerHeight ? clientY + 18 : clientY - height - 10;
    tooltip.style.translate = `${left}px ${top}px`;
}

export function hideTooltip() {
    byId('tooltip').hidden = true;
}

/**
 * Runs `action` when this key is pressed in a field.
 * @param {HTMLInputElement} field
 * @param {string} key
 * @param {() => void} action
 */
export function onFieldKey(field, key, action) {
    field.addEventListener('keydown', (event) => {
        if (event.key !== key || event.isComposing) return;
        event.preventDefault();
        action();
    });
}

/**
 * Runs the action that `actions` has for a key, unless it was typed into a field or is the browser's.
 * @param {HTMLElement} target
 * @param {Record<string, () => void>} actions
 */
export function onKeys(target, actions) {
    target.addEventListener('keydown', (event) => {
        const typing = event.target instanceof HTMLInputElement && event.target.type !== 'checkbox';
        const modified = event.ctrlKey || event.metaKey || event.altKey;
        if (event.defaultPrevented || modified || typing) return;
        if (!Object.hasOwn(actions, event.key)) return;
        event.preventDefault();
        actions[event.key]();
    });
}
