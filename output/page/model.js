// What the reader has chosen, and the figures that follow from it. Views read this, and call change().

import {events, seconds} from './figures.js';
import {sumCounts, sumGroups, sumSamples} from './sums.js';

/** @import {Label, Metric, Profile} from './profile.js' */
/** @import {Span, Sums, Totals} from './sums.js' */

/**
 * @typedef {object} Choices
 * @property {Metric} metric
 * @property {Span | null} span
 * @property {Set<number>} threads none: all of them
 * @property {Set<number>} states none: all of them
 * @property {boolean} withIdle
 * @property {string} search
 * @property {number} label the function whose details are shown, or -1
 * @property {'state' | 'function'} colouring of the timeline
 */

/** @typedef {Totals & Sums & {counts: Float64Array}} Figures the sums are by label, the counts by counter */

/**
 * Text is looked for as it is, so that `operator()` and `[truncated]` work. Where that finds nothing, it is a
 * regular expression.
 * @param {Label[]} labels
 * @param {string} search
 */
function findLabels(labels, search) {
    const wanted = search.toLowerCase();
    const found = labels.map(({name}) => name.toLowerCase().includes(wanted));
    if (found.includes(true)) return found;
    try {
        const pattern = new RegExp(search, 'i');
        return labels.map(({name}) => pattern.test(name));
    } catch {
        return found;
    }
}

/** @type {(keyof Choices)[]} */
export const FILTERS = ['metric', 'span', 'threads', 'states', 'withIdle'];

export class Model {
    /** @param {Profile} profile */
    constructor(profile) {
        this.profile = profile;
        /** @type {Choices} */
        this.choices = {
            metric: profile.metric,
            span: null,
            threads: new Set(),
            states: new Set(),
            // Idle threads would hide the working ones, but in a hang they are what matters.
            withIdle: profile.verdict !== ''
                || (!profile.comparison && profile.threads.every(({idle, tid}) => idle || tid === 0)),
            search: '',
            label: -1,
            colouring: 'state',
        };
        /** @type {{keys: (keyof Choices)[], render: () => void}[]} */
        this.watchers = [];
        /** @type {boolean[] | null} by label, during a search */
        this.found = null;
        this.now = this.sum(false);
        this.before = profile.comparison && this.sum(true);
    }

    /** Spells an amount of the metric. */
    get spell() {
        return this.profile.counters.includes(this.choices.metric) ? events : seconds;
    }

    /** The threads that can be picked. */
    listedThreads() {
        const {threads} = this.profile;
        return [...threads.keys()].filter((thread) => this.choices.withIdle || !threads[thread].idle);
    }

    /** The threads that count. */
    keptThreads() {
        const picked = this.choices.threads;
        return picked.size > 0 ? [...picked] : this.listedThreads();
    }

    /** The threads whose counts are kept. Those of idle threads stay, as with --no-idle. */
    countedThreads() {
        return this.choices.threads.size > 0 ? this.keptThreads() : [...this.profile.threads.keys()];
    }

    /**
     * Exclusive instructions per cycle by label; 0 where too few samples support it.
     * @param {NonNullable<Profile['ipc']>} ipc
     */
    instructionsPerCycle(ipc) {
        const {paths, labels, counters, counts} = this.profile;
        const [instructions, cycles] = [ipc.instructions, ipc.cycles].map((counter) => {
            const [totals, samples] = [counts.events, counts.samples].map((amounts) => {
                const byPath = new Float64Array(paths.count);
                const filters = {...this.choices, metric: counters[counter]};
                sumCounts(this.profile, this.countedThreads(), filters, byPath, amounts);
                return sumGroups(paths, byPath, paths.labels, labels.length).exclusive;
            });
            return totals.map((total, label) => (samples[label] < ipc.fewestSamples ? NaN : total));
        });
        return instructions.map((total, label) => total / cycles[label] || 0);
    }

    /**
     * @param {boolean} earlier
     * @returns {Figures}
     */
    sum(earlier) {
        const {paths, labels, threads, counters} = this.profile;
        const inRun = (/** @type {number} */ thread) => threads[thread].earlier === earlier;
        const totals = sumSamples(this.profile, this.keptThreads().filter(inRun), this.choices);
        const counts = sumCounts(this.profile, this.countedThreads().filter(inRun), this.choices, totals.byPath);
        const ns = counts[counters.indexOf(this.choices.metric)] ?? totals.ns;
        return {...totals, ns, counts, ...sumGroups(paths, totals.byPath, paths.labels, labels.length)};
    }

    /**
     * Calls `render` now, and whenever one of these choices changes.
     * @param {(keyof Choices)[]} keys
     * @param {() => void} render
     */
    watch(keys, render) {
        this.watchers.push({keys, render});
        render();
    }

    /** @param {Partial<Choices>} changes */
    change(changes) {
        Object.assign(this.choices, changes);
        if (FILTERS.some((key) => key in changes)) {
            this.now = this.sum(false);
            this.before &&= this.sum(true);
        }
        if (changes.search !== undefined) {
            this.found = changes.search ? findLabels(this.profile.labels, changes.search) : null;
        }
        for (const {keys, render} of this.watchers) if (keys.some((key) => key in changes)) render();
    }

    /**
     * Adds a thread or a state to those picked, or takes it out.
     * @param {'threads' | 'states'} key
     * @param {number} id
     */
    toggle(key, id) {
        const picked = new Set(this.choices[key]);
        if (!picked.delete(id)) picked.add(id);
        this.change({[key]: picked});
    }

    clearFilters() {
        this.change({span: null, threads: new Set(), states: new Set()});
    }
}
