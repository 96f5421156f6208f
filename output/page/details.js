// One function: its callers and callees, its source and its disassembly.

import {button, byId, choice, element, fill, swatch} from './dom.js';
import {changeFigure, percent, shareFigure} from './figures.js';
import {LongList} from './list.js';
import {FILTERS} from './model.js';
import {summerAt} from './sums.js';

/** @import {Model} from './model.js' */
/** @import {Listing, Profile} from './profile.js' */
/** @import {Sums} from './sums.js' */

/** @typedef {'calls' | Listing['kind']} Tab */
/** @typedef {(byPath: Float64Array) => Sums} Summer */

const DETAIL_ROW_PX = 20;
const ROWS_ABOVE_HOTTEST = 7;

/**
 * @param {Profile} profile
 * @param {number} label
 * @param {-1 | 1} direction towards the root, or the leaf
 */
function neighbourSummer({paths, labels}, label, direction) {
    return summerAt(paths, label, (steps, start, end) => steps.map((step) => step + direction)
        .map((beside) => (beside >= start && beside < end ? paths.labels[beside] : labels.length)), labels.length);
}

/**
 * A recursive sample counts at its deepest call. An instruction's time is its own also where it is inlined code.
 * @param {Profile} profile
 * @param {number} label
 * @param {Listing} listing
 */
function listingSummer({paths, siteLocations}, label, {kind, rows}) {
    const rowsBySite = new Map(rows.flatMap(({sites = []}, row) => sites.map((site) => [site, row])));
    return summerAt(paths, label, (steps, _, end) => {
        const [site, ...deeper] = paths.sites.subarray(steps[steps.length - 1], end);
        const own = deeper.every((other) => kind === 'disassembly' && siteLocations[other] === siteLocations[site]);
        const row = rowsBySite.get(site) ?? rows.length;
        return own ? [row] : [row, rows.length];
    }, rows.length);
}

export class Details {
    /** @type {Tab} the one asked for, which not every function has */
    tab = 'calls';
    /** @type {(() => HTMLElement)[]} */
    rows = [];
    /** @type {() => number} Fills `rows` with the current figures, and returns the one to scroll to. */
    weigh = () => 0;
    list = new LongList(byId('detail-rows'), {
        rowPx: DETAIL_ROW_PX,
        build: (index) => this.rows[index](),
        press: (index) => this.rows[index]().click(),
    });
    showTab = choice('tabs', (/** @type {Tab} */ tab) => {
        this.tab = tab;
        this.open();
    });

    /** @param {Model} model */
    constructor(model) {
        this.model = model;
        model.watch(['label'], () => this.open());
        model.watch(FILTERS, () => this.render());
    }

    open() {
        const {profile, choices: {label}} = this.model;
        byId('details').hidden = label < 0;
        if (label < 0) return;
        const {name, fullName = name, module, place, listings = []} = profile.labels[label];
        const listing = listings.find(({kind}) => kind === this.tab);
        Object.assign(byId('detail-name'), {textContent: name, title: fullName});
        const notes = [[module, place].filter(Boolean).join(' · '), ...(listing?.notes ?? [])];
        fill(byId('detail-notes'), notes.map((note) => element('div', {title: note}, note)));
        for (const tab of byId('tabs').querySelectorAll('button')) {
            tab.disabled = tab.value !== 'calls' && !listings.some(({kind}) => kind === tab.value);
        }
        this.showTab(listing?.kind ?? 'calls');
        byId('listing-headings').hidden = !listing;
        this.weigh = listing ? this.listingWeigher(label, listing) : this.callWeigher(label);
        const hottest = this.render();
        this.list.viewport.scrollTop = (hottest - ROWS_ABOVE_HOTTEST) * DETAIL_ROW_PX;
        this.list.reveal(hottest);
    }

    render() {
        const hottest = this.weigh();
        this.list.show(this.rows.length);
        return hottest;
    }

    /** @param {number} label */
    callWeigher(label) {
        const callers = neighbourSummer(this.model.profile, label, -1);
        const callees = neighbourSummer(this.model.profile, label, 1);
        return () => {
            const {now, before} = this.model;
            const own = () => element('div', {}, this.figureOf(now.exclusive[label], before?.exclusive[label]),
                element('span', {class: 'faint'}, 'its own code'));
            this.rows = [
                () => element('div', {class: 'heading'}, 'Callers'), ...this.neighbourRows(callers, 'caller'),
                () => element('div', {class: 'heading'}, 'Callees'), own, ...this.neighbourRows(callees, 'callee'),
            ];
            return 0;
        };
    }

    /**
     * @param {number} ns
     * @param {number | undefined} beforeNs
     */
    figureOf(ns, beforeNs) {
        const {now, spell} = this.model;
        return beforeNs === undefined ? shareFigure(ns, now.ns, spell) : changeFigure(beforeNs, ns, false, spell);
    }

    /**
     * @param {Summer} summer
     * @param {string} role
     */
    neighbourRows(summer, role) {
        const {labels} = this.model.profile;
        const now = summer(this.model.now.byPath).inclusive;
        const before = this.model.before && summer(this.model.before.byPath).inclusive;
        const size = (/** @type {number} */ label) => Math.abs(now[label] - (before?.[label] ?? 0));
        return [...labels.keys()].filter((label) => now[label] > 0 || before?.[label]).sort((a, b) => size(b) - size(a))
            .map((label) => () => button({class: role, tabindex: -1}, () => this.follow(label),
                this.figureOf(now[label], before?.[label]),
                element('span', {class: 'name'}, swatch(labels[label].colour), labels[label].name)));
    }

    /** @param {number} label */
    follow(label) {
        this.list.viewport.focus();
        this.model.change({label});
    }

    /**
     * @param {number} label
     * @param {Listing} listing
     */
    listingWeigher(label, listing) {
        const {rows} = listing;
        const summer = listingSummer(this.model.profile, label, listing);
        return () => {
            const {now, spell} = this.model;
            const {exclusive, inclusive} = summer(now.byPath);
            const hottest = rows.reduce((best, _, row) => (inclusive[row] > inclusive[best] ? row : best), 0);
            const figure = (/** @type {number} */ ns) => element('data',
                {class: 'figure', value: ns, title: percent(ns, now.ns)}, ns > 0 && spell(ns, inclusive[hottest]));
            this.rows = rows.map(({text, at}, row) => () => (at === undefined
                ? element('div', {class: 'code faint'}, element('code', {}, text))
                : element('div', {class: 'code', style: `--heat: ${inclusive[row] / inclusive[hottest] || 0}`},
                    figure(exclusive[row]), figure(inclusive[row]),
                    element('span', {class: 'figure faint'}, at), element('code', {title: text}, text))));
            return hottest;
        };
    }
}
