// One thread's strip of the timeline. Each column of pixels stacks what the thread did in that time.

import {element, resetCanvas, themeColour} from './dom.js';
import {RUNNING, samplesWithin} from './sums.js';

/** @import {Model} from './model.js' */
/** @import {Label, Profile} from './profile.js' */
/** @import {Span} from './sums.js' */

const TRACK_PX = 18;
/** Waits are drawn lower than work, so that the two differ in more than colour. */
const WAIT_HEIGHT = 0.4;
const COLOURED_FUNCTIONS = 6;

/**
 * @typedef {object} Colouring
 * @property {{name: string, colour: string, label?: Label}[]} kinds
 * @property {(sample: number) => number} kindOf
 */

/**
 * @param {Profile} profile
 * @returns {Colouring}
 */
export function colourByState({states, samples}) {
    const kinds = states.map(({name, words}) => ({name: words, colour: themeColour(`state-${name}`)}));
    return {kinds, kindOf: (sample) => samples.state[sample]};
}

/**
 * During a search, the kinds are matching stacks and the rest. Otherwise, the functions with the most exclusive time.
 * @param {Model} model
 * @returns {Colouring}
 */
export function colourByFunction({profile: {labels, paths, samples}, now: {exclusive}, found}) {
    const hottest = [...labels.keys()].filter((label) => exclusive[label] > 0)
        .sort((a, b) => exclusive[b] - exclusive[a]).slice(0, COLOURED_FUNCTIONS);
    const named = found ? [{name: 'matches the search'}]
        : hottest.map((id) => ({name: labels[id].name, label: labels[id]}));
    const kindsByPath = Uint8Array.from({length: paths.count}, (_, path) => {
        const end = paths.starts[path + 1];
        if (found) return paths.labels.subarray(paths.starts[path], end).some((label) => found[label]) ? 0 : 1;
        const rank = hottest.indexOf(paths.labels[end - 1]);
        return rank < 0 ? hottest.length : rank;
    });
    /** @type {Colouring['kinds']} */
    const kinds = named.map((kind, rank) => ({...kind, colour: themeColour(`function-${rank}`)}));
    kinds.push({name: 'other', colour: themeColour('state-sleep')});
    return {kinds, kindOf: (sample) => kindsByPath[samples.path[sample]]};
}

/**
 * How high each kind stands in each column, from 0 to 1: by kind, then by column.
 * @param {Profile} profile
 * @param {number} thread
 * @param {Span} shown
 * @param {number} columns
 * @param {Colouring} colouring
 */
function measureColumns(profile, thread, shown, columns, {kinds, kindOf}) {
    const {timeNs, spanNs, state} = profile.samples;
    const heights = new Float32Array(kinds.length * columns);
    // The samples of a row that stands for many threads overlap.
    if (profile.threads[thread].tid === 0) return heights;
    const scale = columns / (shown.toNs - shown.fromNs);
    const [first, end] = samplesWithin(profile, thread, shown);
    for (let i = first; i < end; i++) {
        const left = Math.max(0, (timeNs[i] - shown.fromNs) * scale);
        const right = Math.min(columns, (timeNs[i] + spanNs[i] - shown.fromNs) * scale);
        const height = state[i] === RUNNING ? 1 : WAIT_HEIGHT;
        const offset = kindOf(i) * columns;
        for (let column = Math.floor(left); column < right; column++) {
            heights[offset + column] += height * (Math.min(right, column + 1) - Math.max(left, column));
        }
    }
    return heights;
}

/**
 * @param {Profile} profile
 * @param {number} thread
 * @param {Span} shown
 * @param {number} columns
 * @param {Colouring} colouring
 */
export function paintTrack(profile, thread, shown, columns, colouring) {
    const canvas = element('canvas');
    const pen = resetCanvas(canvas, columns, TRACK_PX);
    const heights = measureColumns(profile, thread, shown, columns, colouring);
    const tops = new Float32Array(columns).fill(TRACK_PX);
    colouring.kinds.forEach(({colour}, kind) => {
        pen.fillStyle = colour;
        for (let column = 0; column < columns; column++) {
            const height = heights[kind * columns + column] * TRACK_PX;
            if (height > 0) pen.fillRect(column, (tops[column] -= height), 1, height);
        }
    });
    return canvas;
}
