// One function: its callers and callees, its source and its disassembly.

import {button, byId, choice, element, fill, onKeys} from './dom.js';
import {changeFigure, percent, shareFigure} from './figures.js';
import {LongList} from './list.js';
import {FILTERS} from './model.js';
import {colouredName, functionName, meaningOf} from './names.js';
import {summerAt} from './sums.js';

/** @import {Choices, Model} from './model.js' */
/** @import {Listing, Profile} from './profile.js' */
/** @import {Sums} from './sums.js' */

/** @typedef {(byPath: Float64Array) => Sums} Summer */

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
    /** @type {(() => HTMLElement)[]} */
    rows = [];
    /** @type {() => number} Fills `rows` with the current figures, and returns the one to scroll to. */
    weigh = () => 0;
    list = new LongList(byId('detail-rows'), {
        build: (index) => this.rows[index](),
        press: (index) => this.rows[index]().click(),
    });
    showTab = choice('tabs', (/** @type {Choices['tab']} */ tab) => this.model.change({tab}));

    /** @param {Model} model */
    constructor(model) {
        this.model = model;
        model.watch(['shownLabel', 'tab'], () => this.open());
        model.watch(FILTERS, () => this.render());
        model.watch([...FILTERS, 'label', 'trail'], () => this.showTrail());
        byId('way-back').addEventListener('click', () => this.goBack());
        onKeys(byId('details'), {Backspace: () => this.goBack()});
        const {viewport} = this.list;
        viewport.addEventListener('scroll', () => {
            byId('listing-headings').style.translate = `${-viewport.scrollLeft}px`;
        });
    }

    open() {
        const {profile, shownLabel: label, choices} = this.model;
        byId('details').hidden = label < 0;
        if (label < 0) return;
        const {name, fullName, module, place, listings = []} = profile.labels[label];
        const listing = listings.find(({kind}) => kind === choices.tab);
        byId('detail-name').textContent = name;
        const origin = [module, place].filter(Boolean).join(' · ');
        const full = fullName && element('details', {}, element('summary', {}, 'Full name'), fullName);
        const notes = [meaningOf(name), origin, full, ...(listing?.notes ?? [])];
        fill(byId('detail-notes'), notes.map((note) => note && element('div', {}, note)));
        for (const tab of byId('tabs').querySelectorAll('button')) {
            tab.disabled = tab.value !== 'calls' && !listings.some(({kind}) => kind === tab.value);
        }
        this.showTab(listing?.kind ?? 'calls');
        byId('details').classList.toggle('listing', Boolean(listing));
        const longest = listing?.rows.reduce((most, {text}) => Math.max(most, text.length), 0);
        this.list.viewport.style.setProperty('--longest-line', `${longest ?? 0}ch`);
        this.weigh = listing ? this.listingWeigher(label, listing) : this.callWeigher(label);
        const hottest = this.render();
        this.list.viewport.scrollTo(0, hottest * this.list.rowPx - this.list.viewport.clientHeight / 2);
        this.list.reveal(hottest);
    }

    render() {
        const {now, before, spell, shownLabel: label} = this.model;
        const hottest = this.weigh();
        this.list.show(this.rows.length);
        // A narrow table has room only for the changes.
        byId('detail-times').textContent = before && label >= 0 ? /** @type {const} */ (['exclusive', 'inclusive'])
            .map((sum) => `${sum} ${spell(before[sum][label])} → ${spell(now[sum][label])}`).join(' · ') : '';
        return hottest;
    }

    /** Only functions that the filters leave can be gone back to. */
    trail() {
        const {choices, shownLabel} = this.model;
        return shownLabel === choices.label ? choices.trail.filter((label) => this.model.hasTime(label)) : [];
    }

    showTrail() {
        const last = this.trail().pop();
        byId('way-back').hidden = last === undefined;
        fill(byId('way-back'), last === undefined ? [] : ['←', functionName(this.model.profile.labels[last])]);
    }

    /** @param {number} label */
    follow(label) {
        this.list.viewport.focus();
        this.model.change({label, trail: [...this.trail(), this.model.shownLabel]});
    }

    goBack() {
        const trail = this.trail();
        const label = trail.pop();
        if (label === undefined) return;
        this.list.viewport.focus();
        this.model.change({label, trail});
    }

    /** @param {number} label */
    callWeigher(label) {
        const callers = neighbourSummer(this.model.profile, label, -1);
        const callees = neighbourSummer(this.model.profile, label, 1);
        return () => {
            const {now, before} = this.model;
            const real = this.model.isReal('exclusive', label);
            const own = () => element('div', {}, this.figureOf(now.exclusive[label], before?.exclusive[label], real),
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
     * @param {boolean} [real]
     */
    figureOf(ns, beforeNs, real) {
        const {now, spell} = this.model;
        return beforeNs === undefined ? shareFigure(ns, now.ns, spell) : changeFigure(beforeNs, ns, real, spell);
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
                this.figureOf(now[label], before?.[label]), colouredName(labels[label], labels[label].colour)));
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
                    element('span', {class: 'figure faint'}, at), element('code', {}, text))));
            return hottest;
        };
    }
}
