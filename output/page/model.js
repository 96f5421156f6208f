// What the reader has chosen, and the figures that follow from it. Views read this, and call change().

import {events, seconds} from './figures.js';
import {firstWhere, sumCounts, sumGroups, sumSamples} from './sums.js';

/** @import {Label, Listing, Metric, Profile, Thread} from './profile.js' */
/** @import {Span, Sums, Totals} from './sums.js' */
/** @import {Place} from './tree.js' */

/**
 * @typedef {object} Choices
 * @property {Metric} metric
 * @property {Span | null} span
 * @property {Span | null} shownSpan what the timeline is zoomed to
 * @property {Set<number>} threads none: all of them
 * @property {Set<number>} states none: all of them
 * @property {boolean} withIdle
 * @property {string} threadSearch
 * @property {'state' | 'function'} colouring of the timeline
 * @property {'top-down' | 'inverted'} order of the flame graph
 * @property {'both' | 'before' | 'after'} side the runs of a comparison that give the graph's widths
 * @property {Place | null} zoom
 * @property {string} search
 * @property {string} sort the id of a column
 * @property {boolean} reversed
 * @property {number} label the function that was picked, or -1
 * @property {number[]} trail the functions from which calls were followed to it
 * @property {'calls' | Listing['kind']} tab which not every function has
 */

/** @typedef {keyof Choices | 'shownLabel'} Topic */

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

/**
 * Idle threads would hide the working ones, but those of a verdict are what matters.
 * @param {Thread} thread
 */
export function isHidable({idle, involvement}) {
    return idle && !involvement;
}

/**
 * How --thread and the address name a thread. A row that is no real thread goes by its name.
 * @param {Thread} thread
 */
export function threadKey({tid, name}) {
    return String(tid || name);
}

/**
 * The threads that have one of these keys. Several may share one, as the [unsampled] rows of several processes do.
 * @param {Thread[]} threads
 * @param {string[]} keys
 */
export function threadsByKey(threads, keys) {
    const wanted = new Set(keys);
    return new Set([...threads.keys()].filter((thread) => wanted.has(threadKey(threads[thread]))));
}

/** @type {Topic[]} */
export const FILTERS = ['metric', 'span', 'threads', 'states', 'withIdle'];

export class Model {
    /** @param {Profile} profile */
    constructor(profile) {
        this.profile = profile;
        /** @type {Choices} */
        this.choices = {
            metric: profile.metric,
            span: null,
            shownSpan: null,
            threads: new Set(),
            states: new Set(),
            withIdle: profile.verdict !== ''
                || (profile.comparison?.needsIdle ?? profile.threads.every(({idle, tid}) => idle || tid === 0)),
            threadSearch: '',
            colouring: 'state',
            order: 'top-down',
            side: 'both',
            zoom: null,
            search: '',
            sort: 'exclusive',
            reversed: false,
            label: -1,
            trail: [],
            tab: 'calls',
        };
        /** The function whose details are shown, or -1. */
        this.shownLabel = -1;
        /** @type {{topics: Topic[], render: (changed: Topic[]) => void}[]} */
        this.watchers = [];
        /** @type {(gesture: unknown) => void} called after each change that the reader makes */
        this.record = () => {};
        /** @type {boolean[] | null} by label, during a search */
        this.found = null;
        this.now = this.sum(false);
        this.before = profile.comparison && this.sum(true);
    }

    /** Spells an amount of the metric. */
    get spell() {
        return this.profile.counters.includes(this.choices.metric) ? events : seconds;
    }

    /** The threads that can be picked. An address may pick an idle one. */
    listedThreads() {
        const {profile: {threads}, choices: {withIdle, threads: picked}} = this;
        return [...threads.keys()].filter((thread) => withIdle || !isHidable(threads[thread]) || picked.has(thread));
    }

    /** The threads that are picked, or null. */
    namedThreads() {
        return this.choices.threads.size > 0 ? [...this.choices.threads] : null;
    }

    /** The threads that count. */
    keptThreads() {
        return this.namedThreads() ?? this.listedThreads();
    }

    /** The threads whose counts are kept. Those of idle threads stay, as with --no-idle. */
    countedThreads() {
        return this.namedThreads() ?? [...this.profile.threads.keys()];
    }

    /** @param {number} label */
    hasTime(label) {
        return this.now.inclusive[label] > 0 || (this.before?.inclusive[label] ?? 0) > 0;
    }

    /** Undefined, except in a comparison. */
    realChanges(metric = this.choices.metric) {
        const {changes, changesWithoutIdle = changes} = this.profile.comparison ?? {};
        return (this.choices.withIdle ? changes : changesWithoutIdle)?.[metric];
    }

    /**
     * @param {'exclusive' | 'inclusive'} sum
     * @param {number} label
     */
    isReal(sum, label) {
        const labels = this.realChanges()?.[sum] ?? [];
        return labels[firstWhere(0, labels.length, (i) => labels[i] >= label)] === label;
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
     * Calls `render` now, and whenever one of these changes.
     * @param {Topic[]} topics
     * @param {(changed: Topic[]) => void} render
     */
    watch(topics, render) {
        this.watchers.push({topics, render});
        render(topics);
    }

    /** @param {Topic[]} changed */
    tell(changed) {
        for (const {topics, render} of this.watchers) if (topics.some((one) => changed.includes(one))) render(changed);
    }

    /** @param {Partial<Choices>} changes */
    apply(changes) {
        Object.assign(this.choices, changes);
        if (FILTERS.some((key) => key in changes)) {
            this.now = this.sum(false);
            this.before &&= this.sum(true);
        }
        if (changes.search !== undefined) {
            this.found = changes.search ? findLabels(this.profile.labels, changes.search) : null;
        }
        this.tell(/** @type {Topic[]} */ (Object.keys(changes)));
    }

    /**
     * @param {Partial<Choices>} changes
     * @param {unknown} [gesture] changes in a row that have the same, as those of one drag, are one step for Back
     */
    change(changes, gesture) {
        this.apply(changes);
        this.record(gesture);
    }

    /**
     * Shows the function that was picked, for as long as the filters leave it any time.
     * @param {number} fallback
     */
    showLabelOr(fallback) {
        const label = this.hasTime(this.choices.label) ? this.choices.label : fallback;
        if (label === this.shownLabel) return;
        this.shownLabel = label;
        this.tell(['shownLabel']);
    }

    /** @param {number} state */
    toggleState(state) {
        const states = new Set(this.choices.states);
        if (!states.delete(state)) states.add(state);
        this.change({states});
    }

    /**
     * Also picks those that --thread cannot tell from them, so that the options give the same figures.
     * @param {number[]} picked
     */
    pickThreads(picked) {
        const {threads} = this.profile;
        this.change({threads: threadsByKey(threads, picked.map((thread) => threadKey(threads[thread])))});
    }

    /** @param {number} thread */
    toggleThread(thread) {
        const {profile: {threads}, choices: {threads: picked}} = this;
        const others = [...picked].filter((other) => threadKey(threads[other]) !== threadKey(threads[thread]));
        this.pickThreads(picked.has(thread) ? others : [...others, thread]);
    }

    clearFilters() {
        this.change({span: null, shownSpan: null, threads: new Set(), states: new Set()});
    }
}
