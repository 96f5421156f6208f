// Times of the samples that pass the reader's filters. They follow aggregate/selection.c and sums.c, so that
// the command line gives the same figures.

/** @import {Metric, Paths, Profile} from './profile.js' */

/** @typedef {{fromNs: number, toNs: number}} Span */

/**
 * @typedef {object} Totals
 * @property {Float64Array} byPath in the metric
 * @property {Float64Array} byState wall time, of the states that are left out too
 * @property {Float64Array} wallByThread
 * @property {Float64Array} cpuByThread
 * @property {number} ns in the metric
 * @property {number} wallNs
 * @property {number} cpuNs
 */

/** @typedef {{exclusive: Float64Array, inclusive: Float64Array}} Sums */

export const RUNNING = 0;
const RUNNABLE = 1;

/**
 * The first index from `low` up to `high` at which `reached` holds; it must hold from there on.
 * @param {number} low
 * @param {number} high
 * @param {(index: number) => boolean} reached
 */
export function firstWhere(low, high, reached) {
    while (low < high) {
        const middle = (low + high) >>> 1;
        if (reached(middle)) high = middle;
        else low = middle + 1;
    }
    return low;
}

/**
 * Where the samples of a thread that touch a span begin and end.
 * @param {Profile} profile
 * @param {number} thread
 * @param {Span} span
 */
export function samplesWithin({samples: {starts, timeNs, spanNs}}, thread, {fromNs, toNs}) {
    const first = firstWhere(starts[thread], starts[thread + 1], (i) => timeNs[i] + spanNs[i] >= fromNs);
    return [first, firstWhere(first, starts[thread + 1], (i) => timeNs[i] >= toNs)];
}

/**
 * @param {Profile} profile
 * @param {number[]} threads
 * @param {{metric: Metric, span: Span | null, states: Set<number>}} filters no states: all of them
 * @returns {Totals}
 */
export function sumSamples(profile, threads, {metric, span, states}) {
    const {path, state, timeNs, spanNs, wallNs, cpuNs} = profile.samples;
    const byPath = new Float64Array(profile.paths.count);
    const byState = new Float64Array(profile.states.length);
    const kept = Uint8Array.from(profile.states, (_, id) => Number(states.size === 0 || states.has(id)));
    const [perWall, perCpu] = {wall: [1, 0], cpu: [0, 1], wait: [1, -1]}[metric] ?? [0, 0];
    const {fromNs, toNs} = span ?? {fromNs: 0, toNs: Infinity};
    const wallByThread = new Float64Array(profile.threads.length);
    const cpuByThread = new Float64Array(profile.threads.length);
    let runningNs = 0;
    for (const thread of threads) {
        const {scale} = profile.threads[thread];
        const [first, end] = samplesWithin(profile, thread, {fromNs, toNs});
        let keptWall = 0, keptCpu = 0, allCpu = 0;
        for (let i = first; i < end; i++) {
            let wall = wallNs[i], cpu = cpuNs[i];
            // This loop is most of the time of a drag, and few samples need more than adding.
            if (scale !== 1 || timeNs[i] < fromNs || timeNs[i] + spanNs[i] > toNs) {
                const inside = Math.min(timeNs[i] + spanNs[i], toNs) - Math.max(timeNs[i], fromNs);
                const share = inside < spanNs[i] ? inside / spanNs[i] : 1;
                wall = Math.round(wall * share * scale);
                cpu = Math.round(cpu * share * scale);
            }
            byState[state[i]] += wall;
            allCpu += cpu;
            if (!kept[state[i]]) continue;
            byPath[path[i]] += wall * perWall + cpu * perCpu;
            keptWall += wall;
            keptCpu += cpu;
        }
        wallByThread[thread] = keptWall;
        cpuByThread[thread] = keptCpu;
        runningNs += allCpu;
    }
    // Only a running sample has CPU time, and the rest of its wall time was spent waiting for a CPU.
    byState[RUNNABLE] += byState[RUNNING] - runningNs;
    byState[RUNNING] = runningNs;
    const [wallSum, cpuSum] = [wallByThread, cpuByThread].map((amounts) => amounts.reduce((a, b) => a + b, 0));
    const ns = wallSum * perWall + cpuSum * perCpu;
    return {byPath, byState, wallByThread, cpuByThread, ns, wallNs: wallSum, cpuNs: cpuSum};
}

/**
 * Each counter's total. The events of the one that is the metric are added to `byPath`.
 * @param {Profile} profile
 * @param {number[]} threads
 * @param {{metric: Metric, span: Span | null, states: Set<number>}} filters
 * @param {Float64Array} byPath
 * @param {Float64Array} amounts by count: its events, or its samples
 */
export function sumCounts(profile, threads, {metric, span, states}, byPath, amounts = profile.counts.events) {
    const {starts, path, counter, timeNs} = profile.counts;
    const totals = new Float64Array(profile.counters.length);
    const chosen = profile.counters.indexOf(metric);
    const {fromNs, toNs} = span ?? {fromNs: 0, toNs: Infinity};
    if (states.size > 0 && !states.has(RUNNING)) return totals;
    for (const thread of threads) {
        const {scale} = profile.threads[thread];
        for (let i = starts[thread]; i < starts[thread + 1]; i++) {
            if (timeNs[i] < fromNs || timeNs[i] >= toNs) continue;
            totals[counter[i]] += amounts[i] * scale;
            if (counter[i] === chosen) byPath[path[i]] += amounts[i] * scale;
        }
    }
    return totals;
}

/**
 * A path's time is exclusive to its leaf's group, and inclusive once to every group on it.
 * @param {Pick<Paths, 'count' | 'starts'>} paths
 * @param {Float64Array} byPath
 * @param {Uint32Array} groups by step
 * @param {number} groupCount
 * @returns {Sums}
 */
export function sumGroups({count, starts}, byPath, groups, groupCount) {
    const exclusive = new Float64Array(groupCount);
    const inclusive = new Float64Array(groupCount);
    const lastPaths = new Int32Array(groupCount).fill(-1);
    for (let path = 0; path < count; path++) {
        const ns = byPath[path];
        if (ns === 0) continue;
        const end = starts[path + 1];
        for (let step = starts[path]; step < end; step++) {
            const group = groups[step];
            if (lastPaths[group] !== path) inclusive[group] += ns;
            lastPaths[group] = path;
        }
        exclusive[groups[end - 1]] += ns;
    }
    return {exclusive, inclusive};
}

/**
 * Splits one label's time into groups. Its steps are found once, so that the function that is returned is quick
 * when the filters change.
 * @param {Paths} paths
 * @param {number} label
 * @param {(steps: number[], start: number, end: number) => number[]} groupsOf given the label's steps on a path that
 *     has some, and the path's bounds. The last group gets the exclusive time
 * @param {number} none the group for time that does not count; its id is the highest
 * @returns {(byPath: Float64Array) => Sums}
 */
export function summerAt(paths, label, groupsOf, none) {
    /** @type {number[][]} */
    const [holders, starts, groups] = [[], [0], []];
    for (let step = paths.labels.indexOf(label), path = 0; step >= 0; ) {
        while (paths.starts[path + 1] <= step) path++;
        const steps = [];
        const [start, end] = [paths.starts[path], paths.starts[path + 1]];
        for (; step >= 0 && step < end; step = paths.labels.indexOf(label, step + 1)) steps.push(step);
        for (const group of groupsOf(steps, start, end)) groups.push(group);
        holders.push(path);
        starts.push(groups.length);
    }
    const held = {count: holders.length, starts: Uint32Array.from(starts)};
    const packed = Uint32Array.from(groups);
    const amounts = new Float64Array(holders.length);
    return (byPath) => sumGroups(held, amounts.map((_, i) => byPath[holders[i]]), packed, none + 1);
}
