// The names of functions: cut to their room so that the function's own name stays, and explained where they are ours.

import {byId, element, swatch} from './dom.js';

/** @import {Label} from './profile.js' */

const SHORTEST_START = 8;
const WIDE_CHARACTER = /[\p{sc=Han}\p{sc=Hangul}\p{sc=Hiragana}\p{sc=Katakana}\p{Emoji_Presentation}]/u;

const MEANINGS = new Map([
    ['[unsampled]', 'Time or events that the kernel counted but that have no stack, such as the first moments of '
        + 'short-lived threads. They are here so that the totals are right.'],
    ['[truncated]', 'Stacks that could not be followed to their root. Their outer callers are missing.'],
    ['[hidden]', 'Stacks of which the filters left no frame.'],
    ['[unseen children]', 'CPU time of child processes that came and went before they were found.'],
    ['[between ticks]', 'CPU time that short-lived threads used outside their own samples.'],
    ['[brief threads]', 'Many short-lived threads, in one row.'],
]);

/**
 * What a row stands for, where it is no real function or thread.
 * @param {string} name
 */
export function meaningOf(name) {
    return MEANINGS.get(name);
}

/**
 * One item for each column of a monospaced font.
 * @param {string} text
 */
function columnsOf(text) {
    if (!WIDE_CHARACTER.test(text)) return [...text];
    return [...text].flatMap((one) => (WIDE_CHARACTER.test(one) ? [one, ''] : one));
}

/**
 * As name_cut() in output/flame/own_name.c.
 * @param {Pick<Label, 'parts'>} label
 * @param {number} room in columns
 */
export function cutName({parts}, room) {
    const [scope, own, rest] = parts.map(columnsOf);
    /** @type {((text: string[], count: number) => string)[]} */
    const [first, last] = [
        (text, count) => text.slice(0, count).join(''),
        (text, count) => text.slice(text.length - count).join(''),
    ];
    if (own.length > room) {
        const start = Math.min(room - 1, Math.max(SHORTEST_START, Math.floor(room / 3)));
        return `${first(own, start)}…${last(own, room - 1 - start)}`;
    }
    const spare = room - own.length;
    const after = Math.min(rest.length, spare - Math.min(scope.length, Math.ceil(spare / 2)));
    const before = Math.min(scope.length, spare - after);
    return (before > 0 && before < scope.length ? `…${last(scope, before - 1)}` : last(scope, before)) + parts[1]
        + (after > 0 && after < rest.length ? `${first(rest, after - 1)}…` : first(rest, after));
}

/** Asks for the width of the whole name, and cuts it to the width that it gets. */
class FunctionName extends HTMLElement {
    static widths = new ResizeObserver((entries) => {
        const columnPx = byId('column-probe').getBoundingClientRect().width / 100;
        for (const {target, contentRect} of entries) {
            const room = Math.floor(contentRect.width / columnPx + 0.1);
            const text = room > 0 && cutName(/** @type {FunctionName} */ (target).label, room);
            if (text && text !== target.textContent) target.textContent = text;
        }
    });

    /** @param {Pick<Label, 'name' | 'parts'>} label */
    constructor(label) {
        super();
        this.label = label;
    }

    connectedCallback() {
        FunctionName.widths.observe(this);
    }

    disconnectedCallback() {
        FunctionName.widths.unobserve(this);
    }
}

customElements.define('function-name', FunctionName);

/** @param {Pick<Label, 'name' | 'parts'>} label */
export function functionName(label) {
    const made = new FunctionName(label);
    made.textContent = label.name;
    made.title = [label.name, meaningOf(label.name)].filter(Boolean).join('\n');
    made.style.width = `${columnsOf(label.name).length}ch`;
    return made;
}

/**
 * @param {Pick<Label, 'name' | 'parts'>} label
 * @param {string} colour
 */
export function colouredName(label, colour) {
    return element('span', {class: 'function'}, swatch(colour), functionName(label));
}
