// A row for each thread, busiest first. Picking rows or a span filters the rest of the page.

import {byId, choice, element, fill, hideTooltip, showTooltip, swatch} from './dom.js';
import {counted, seconds} from './figures.js';
import {LongList} from './list.js';
import {TimeAxis} from './span.js';
import {samplesWithin} from './sums.js';
import {colourByFunction, colourByState, paintTrack, TRACK_PX} from './track.js';

/** @import {Choices, Model} from './model.js' */

const THREAD_ROW_PX = TRACK_PX + 4;
const TOOLTIP_FRAMES = 10;
const KEPT_TRACKS = 200;

export class Timeline {
    /** @type {number[]} */
    threads = [];
    /** @type {Map<number, HTMLCanvasElement>} */
    tracks = new Map();
    list = new LongList(byId('threads'), {
        rowPx: THREAD_ROW_PX,
        build: (index) => this.buildRow(index),
        press: (index) => this.model.toggle('threads', this.threads[index]),
    });
    showColouring = choice('colouring', (/** @type {Choices['colouring']} */ colouring) => {
        this.model.change({colouring});
    });

    /** @param {Model} model */
    constructor(model) {
        const {threads, samples: {starts, cpuNs}} = model.profile;
        this.model = model;
        this.cpuNs = threads.map((_, id) => cpuNs.subarray(starts[id], starts[id + 1]).reduce((a, b) => a + b, 0));
        this.colouring = colourByState(model.profile);
        this.axis = new TimeAxis(model, () => this.repaint());
        model.watch(['withIdle'], () => this.listThreads());
        model.watch(['threads'], () => this.list.render());
        model.watch(['colouring'], () => this.recolour());
        model.watch(['metric', 'search', 'threads'], () => model.choices.colouring === 'function' && this.recolour());
        new ResizeObserver(() => this.repaint()).observe(this.axis.ruler);
        byId('threads').addEventListener('pointerleave', hideTooltip);
    }

    listThreads() {
        this.threads = this.model.listedThreads().sort((a, b) => this.cpuNs[b] - this.cpuNs[a]);
        this.list.show(this.threads.length);
    }

    recolour() {
        const {colouring} = this.model.choices;
        this.showColouring(colouring);
        this.colouring = colouring === 'state' ? colourByState(this.model.profile) : colourByFunction(this.model);
        // The summary is the legend of the states.
        const kinds = colouring === 'state' ? [] : this.colouring.kinds;
        fill(byId('timeline-legend'), kinds.map(({name, colour}) => element('span', {}, swatch(colour), name)));
        this.repaint();
    }

    repaint() {
        this.tracks.clear();
        this.axis.renderTicks();
        this.list.render();
    }

    /** @param {number} thread */
    trackOf(thread) {
        let track = this.tracks.get(thread);
        if (track) return track;
        if (this.tracks.size >= KEPT_TRACKS) this.tracks.clear();
        track = paintTrack(this.model.profile, thread, this.axis.shown, this.axis.ruler.clientWidth, this.colouring);
        track.addEventListener('pointermove', (event) => this.explain(event, thread));
        track.addEventListener('pointerleave', hideTooltip);
        this.tracks.set(thread, track);
        return track;
    }

    /** @param {number} index */
    buildRow(index) {
        const thread = this.threads[index];
        const {name, tid, process} = this.model.profile.threads[thread];
        const picked = this.model.choices.threads;
        const heading = element('span', {class: 'thread', title: `${name}, in ${process}`},
            element('i', {class: 'tick'}), element('span', {class: 'name'}, name),
            element('span', {class: 'faint'}, tid ? String(tid) : ''),
            element('span', {class: 'figure'}, seconds(this.cpuNs[thread], this.cpuNs[this.threads[0]])));
        heading.addEventListener('click', (event) => this.pickRow(index, event.shiftKey));
        const left = picked.size > 0 && !picked.has(thread);
        return element('div', {'role': 'option', 'aria-selected': picked.has(thread), 'class': left ? 'left-out' : ''},
            heading, this.trackOf(thread));
    }

    /**
     * @param {number} index
     * @param {boolean} extend also pick the rows between the last one and this
     */
    pickRow(index, extend) {
        const between = this.threads.slice(Math.min(index, this.list.cursor), Math.max(index, this.list.cursor) + 1);
        this.list.cursor = index;
        if (extend) this.model.change({threads: new Set([...this.model.choices.threads, ...between])});
        else this.model.toggle('threads', this.threads[index]);
    }

    /**
     * @param {PointerEvent} pointer
     * @param {number} thread
     */
    explain(pointer, thread) {
        const {profile} = this.model;
        const {samples, paths, labels, states} = profile;
        const ns = this.axis.timeAt(pointer);
        const [sample, end] = samplesWithin(profile, thread, {fromNs: ns, toNs: ns + 1});
        if (sample === end) return hideTooltip();
        const path = samples.path[sample];
        const frames = [...paths.labels.subarray(paths.starts[path], paths.starts[path + 1])].reverse();
        const more = frames.length - TOOLTIP_FRAMES;
        showTooltip(pointer, [
            element('b', {}, `${(ns / 1e9).toFixed(3)}s: ${states[samples.state[sample]].words}`),
            ...frames.slice(0, TOOLTIP_FRAMES).map((label) => labels[label].name),
            more > 0 && element('span', {class: 'faint'}, `and ${counted(more, 'caller')}`),
        ]);
    }
}
