// The table of functions.

import {button, byId, element, fill, swatch} from './dom.js';
import {changeFigure, counted, percent, shareFigure, timeFigure} from './figures.js';
import {LongList} from './list.js';
import {FILTERS} from './model.js';

/** @import {Figures, Model} from './model.js' */

const FUNCTION_ROW_PX = 24;

/**
 * @typedef {object} Column
 * @property {string} heading
 * @property {(label: number) => HTMLElement} cell
 * @property {(label: number) => number | string} key numbers sort with the largest first, texts from A
 */

/**
 * @param {Model} model
 * @returns {Column[]}
 */
function timeColumns(model) {
    return /** @type {const} */ (['exclusive', 'inclusive']).map((sum) => ({
        heading: sum,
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
    document.body.classList.add('with-ipc');
    return [{
        heading: 'IPC',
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
    const {labels} = model.profile;
    const figure = (/** @type {number} */ amount) => timeFigure(amount, model.spell(amount));
    return /** @type {const} */ (['exclusive', 'inclusive']).flatMap((sum, index) => {
        const before = (/** @type {number} */ label) => /** @type {Figures} */ (model.before)[sum][label];
        const after = (/** @type {number} */ label) => model.now[sum][label];
        const real = (/** @type {number} */ label) => labels[label].changed?.[model.choices.metric][index];
        const size = (/** @type {number} */ label) => Math.abs(after(label) - before(label));
        return [
            {heading: 'before', cell: (label) => figure(before(label)), key: before},
            {heading: 'after', cell: (label) => figure(after(label)), key: after},
            {
                heading: `${sum} change`,
                cell: (label) => changeFigure(before(label), after(label), real(label) ?? false, model.spell),
                // Real changes come first: the others keep their order, below zero.
                key: (label) => (real(label) ? size(label) : -1 / (1 + size(label))),
            },
        ];
    });
}

/**
 * @param {Model} model
 * @returns {Column[]}
 */
function nameColumns({profile: {labels}}) {
    return [
        {
            heading: 'function',
            cell: (label) => element('span', {class: 'name', title: labels[label].name},
                swatch(labels[label].colour), labels[label].name),
            key: (label) => labels[label].name,
        },
        {
            heading: 'module',
            cell: (label) => element('span', {class: 'name faint'}, labels[label].module),
            key: (label) => labels[label].module,
        },
    ];
}

export class FunctionTable {
    /** @type {number[]} */
    labels = [];
    reversed = false;
    list = new LongList(byId('functions'), {
        rowPx: FUNCTION_ROW_PX,
        build: (index) => this.buildRow(index),
        visit: (index) => this.model.change({label: this.labels[index]}),
        press: (index) => this.model.change({label: this.labels[index]}),
    });

    /** @param {Model} model */
    constructor(model) {
        this.model = model;
        const figures = model.before ? changeColumns(model) : [...timeColumns(model), ...ipcColumns(model)];
        this.columns = [...figures, ...nameColumns(model)];
        this.sorted = this.columns[model.before ? 2 : 0];
        this.headings = this.columns.map((column) => button({}, () => this.sortBy(column), column.heading));
        fill(byId('function-headings'), this.headings);
        model.watch([...FILTERS, 'search'], () => this.render());
        model.watch(['label'], () => {
            const index = this.labels.indexOf(model.choices.label);
            this.list.reveal(index < 0 ? this.list.cursor : index);
        });
    }

    /** @param {Column} column */
    sortBy(column) {
        this.reversed = column === this.sorted && !this.reversed;
        this.sorted = column;
        this.render();
        this.list.reveal(0);
    }

    render() {
        const {now, before, found, profile} = this.model;
        const keys = profile.labels.map((_, label) => this.sorted.key(label));
        const descending = (typeof keys[0] === 'number') !== this.reversed;
        this.labels = [...keys.keys()]
            .filter((label) => (now.inclusive[label] > 0 || before?.inclusive[label]) && (!found || found[label]))
            .sort((a, b) => {
                if (keys[a] === keys[b]) return now.inclusive[b] - now.inclusive[a];
                return keys[a] < keys[b] === descending ? 1 : -1;
            });
        this.headings.forEach((heading, index) => {
            heading.dataset.sort = this.columns[index] === this.sorted ? (descending ? '↓' : '↑') : '';
        });
        this.list.show(this.labels.length);
        byId('function-count').textContent = this.labels.length.toLocaleString('en-US');
        const matches = found && `${counted(this.labels.length, 'function')}, ${percent(this.foundNs(found), now.ns)}`;
        byId('matches').textContent = matches;
    }

    /**
     * The time of the stacks that hold a match.
     * @param {boolean[]} found
     */
    foundNs(found) {
        const {starts, labels} = this.model.profile.paths;
        return this.model.now.byPath.reduce((sum, ns, path) => {
            let step = starts[path];
            while (step < starts[path + 1] && !found[labels[step]]) step++;
            return step < starts[path + 1] ? sum + ns : sum;
        }, 0);
    }

    /** @param {number} index */
    buildRow(index) {
        const label = this.labels[index];
        const row = element('div', {'role': 'option', 'aria-selected': label === this.model.choices.label},
            ...this.columns.map(({cell}) => cell(label)));
        row.addEventListener('click', () => this.model.change({label}));
        return row;
    }
}
