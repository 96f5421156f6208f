// The table of functions.

import {fitColumns, tableColumns} from './columns.js';
import {button, byId, element, fill} from './dom.js';
import {counted, percent} from './figures.js';
import {LongList} from './list.js';
import {FILTERS} from './model.js';

/** @import {Column} from './columns.js' */
/** @import {Model} from './model.js' */

export class FunctionTable {
    /** @type {number[]} */
    labels = [];
    list = new LongList(byId('functions'), {
        build: (index) => this.buildRow(index),
        visit: (index) => this.pick(this.labels[index], 'arrow keys'),
        press: (index) => this.pick(this.labels[index]),
    });

    /** @param {Model} model */
    constructor(model) {
        this.model = model;
        this.shownColumns = this.columns = tableColumns(model);
        this.headings = new Map(this.columns.map((column) => [column,
            button({value: column.id}, () => this.sortBy(column), column.heading)]));
        this.fit();
        new ResizeObserver(() => this.fit()).observe(byId('table'));
        model.watch([...FILTERS, 'search', 'sort', 'reversed'], () => this.render());
        model.watch([...FILTERS, 'search', 'sort', 'reversed', 'label'], () => {
            model.showLabelOr(this.labels[0] ?? -1);
            const index = this.labels.indexOf(model.shownLabel);
            this.list.reveal(index < 0 ? this.list.cursor : index);
        });
    }

    get sorted() {
        return this.columns.find(({id}) => id === this.model.choices.sort) ?? this.columns[0];
    }

    /**
     * @param {number} label
     * @param {unknown} [gesture]
     */
    pick(label, gesture) {
        this.model.change({label, trail: []}, gesture);
    }

    /** @param {Column} column */
    sortBy(column) {
        this.model.change({sort: column.id, reversed: column === this.sorted && !this.model.choices.reversed});
        this.list.reveal(0);
    }

    fit() {
        const {shown, stacked, tracks} = fitColumns(this.columns, this.list.viewport.clientWidth);
        this.shownColumns = shown;
        byId('table').classList.toggle('stacked', stacked);
        byId('table').style.setProperty('--columns', tracks);
        fill(byId('function-headings'), shown.map((column) => this.headings.get(column)));
        this.list.render();
    }

    render() {
        const {sorted, model: {now, found, profile, choices}} = this;
        const keys = profile.labels.map((_, label) => sorted.key(label));
        const descending = (typeof keys[0] === 'number') !== choices.reversed;
        this.labels = [...keys.keys()]
            .filter((label) => this.model.hasTime(label) && (!found || found[label]))
            .sort((a, b) => {
                if (keys[a] === keys[b]) return now.inclusive[b] - now.inclusive[a];
                return keys[a] < keys[b] === descending ? 1 : -1;
            });
        for (const [column, heading] of this.headings) {
            heading.dataset.sort = column === sorted ? (descending ? '↓' : '↑') : '';
        }
        const missed = found?.includes(true) === false;
        this.list.show(this.labels.length, missed ? 'No function matches the search.'
            : `The filters leave no ${found ? 'function that matches the search' : 'function'}.`);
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
        const row = element('div', {'role': 'option', 'aria-selected': label === this.model.shownLabel},
            ...this.shownColumns.map(({cell}) => cell(label)));
        row.addEventListener('click', () => this.pick(label));
        return row;
    }
}
