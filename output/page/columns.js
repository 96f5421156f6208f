// The columns of the table of functions, and which of them a width has room for.

import {element} from './dom.js';
import {changeFigure, shareFigure, timeFigure} from './figures.js';
import {FILTERS} from './model.js';
import {colouredName} from './names.js';

/** @import {Figures, Model} from './model.js' */

const GAP_PX = 10;
/** No figure is added that would leave less for the names. */
const NAMES_PX = 260;
const SUMS = /** @type {const} */ (['exclusive', 'inclusive']);

/**
 * @typedef {object} Column
 * @property {string} id
 * @property {string} heading
 * @property {number} px 0 for the names, which take the rest
 * @property {number} rank those of the highest are the first to go, and those of 0 never do
 * @property {(label: number) => HTMLElement} cell
 * @property {(label: number) => number | string} key numbers sort with the largest first, texts from A
 */

/**
 * @param {Model} model
 * @returns {Column[]}
 */
function timeColumns(model) {
    return SUMS.map((sum) => ({
        id: sum, heading: sum, px: 124, rank: 0,
        cell: (label) => shareFigure(model.now[sum][label], model.now.ns, model.spell),
        key: (label) => model.now[sum][label],
    }));
}

/**
 * @param {Model} model
 * @returns {Column[]}
 */
function ipcColumns(model) {
    const {ipc} = model.profile;
    if (!ipc) return [];
    let ratios = new Float64Array();
    model.watch(FILTERS, () => (ratios = model.instructionsPerCycle(ipc)));
    return [{
        id: 'ipc', heading: 'IPC', px: 46, rank: 0,
        cell: (label) => element('span', {class: 'figure', title: 'Instructions per cycle, in its own code'},
            ratios[label] > 0 && ratios[label].toFixed(2)),
        key: (label) => ratios[label],
    }];
}

/**
 * @param {Model} model
 * @returns {Column[]}
 */
function changeColumns(model) {
    const figure = (/** @type {number} */ amount) => timeFigure(amount, model.spell(amount));
    const earlier = () => /** @type {Figures} */ (model.before);
    /** @type {(sum: 'exclusive' | 'inclusive', label: number) => number} from 0 to 1 */
    const size = (sum, label) => Math.abs(model.now[sum][label] - earlier()[sum][label])
        / (model.now.ns + earlier().ns || 1);
    return SUMS.flatMap((sum, index) => {
        const other = SUMS[1 - index];
        const before = (/** @type {number} */ label) => earlier()[sum][label];
        const after = (/** @type {number} */ label) => model.now[sum][label];
        const plain = {px: 58, rank: 1 + index};
        return [
            {...plain, id: `${sum}-before`, heading: 'before', cell: (label) => figure(before(label)), key: before},
            {...plain, id: `${sum}-after`, heading: 'after', cell: (label) => figure(after(label)), key: after},
            {
                id: sum, heading: `${sum} change`, px: 140, rank: 0,
                cell: (label) => changeFigure(before(label), after(label), model.isReal(sum, label), model.spell),
                // As in `diff`: real changes of this sum, then those of the other, then the rest.
                key: (label) => {
                    if (model.isReal(sum, label)) return 4 + size(sum, label);
                    return model.isReal(other, label) ? 2 + size(other, label) : size(sum, label);
                },
            },
        ];
    });
}

/**
 * @param {Model} model
 * @returns {Column[]}
 */
export function tableColumns(model) {
    const {labels} = model.profile;
    return [
        ...(model.before ? changeColumns(model) : [...timeColumns(model), ...ipcColumns(model)]),
        {
            id: 'function', heading: 'function', px: 0, rank: 0,
            cell: (label) => colouredName(labels[label], labels[label].colour),
            key: (label) => labels[label].name,
        },
        {
            id: 'module', heading: 'module', px: 120, rank: 3,
            cell: (label) => element('span', {class: 'name faint', title: labels[label].module}, labels[label].module),
            key: (label) => labels[label].module,
        },
    ];
}

/**
 * Where not even the main figures fit beside the names, those get a line of their own.
 * @param {Column[]} columns
 * @param {number} width
 */
export function fitColumns(columns, width) {
    const upTo = (/** @type {number} */ highest) => columns.filter(({rank}) => rank <= highest);
    const fits = (/** @type {Column[]} */ some) => some.reduce((sum, {px}) => sum + px + GAP_PX, NAMES_PX) <= width;
    const fitting = [3, 2, 1, 0].map(upTo).find(fits);
    const shown = fitting ?? upTo(0);
    const tracks = fitting ? shown.map(({px}) => (px ? `${px}px` : 'minmax(0, 1fr)'))
        : shown.filter(({px}) => px).map(({px}) => `minmax(0, ${px}fr)`);
    return {shown, stacked: !fitting, tracks: tracks.join(' ')};
}
