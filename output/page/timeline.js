// A row for each thread: those of a verdict, then the busiest. Picking rows or a span filters the rest of the page.

import {byId, choice, element, fill, hideTooltip, inputById, onFieldKey, showTooltip, swatch} from './dom.js';
import {counted, seconds, timeFigure} from './figures.js';
import {LongList} from './list.js';
import {FILTERS} from './model.js';
import {colouredName, functionName, meaningOf} from './names.js';
import {TimeAxis} from './span.js';
import {samplesWithin, sumSamples} from './sums.js';
import {colourByFunction, colourByState, paintTrack} from './track.js';

/** @import {Choices, Model} from './model.js' */

const TOOLTIP_FRAMES = 10;
const KEPT_TRACKS = 200;

export class Timeline {
    /** @type {number[]} */
    threads = [];
    /** By thread, in the span and the states that are picked. */
    cpuNs = new Float64Array();
    mostCpuNs = 0;
    /** @type {Map<number, HTMLCanvasElement>} */
    tracks = new Map();
    list = new LongList(byId('threads'), {
        build: (index) => this.buildRow(index),
        press: (index) => this.model.toggleThread(this.threads[index]),
    });
    showColouring = choice('colouring', (/** @type {Choices['colouring']} */ colouring) => {
        this.model.change({colouring});
    });

    /** @param {Model} model */
    constructor(model) {
        this.model = model;
        this.colouring = colourByState(model.profile);
        this.axis = new TimeAxis(model);
        model.watch([...FILTERS, 'threadSearch'], () => this.listThreads());
        model.watch(['shownSpan'], () => this.repaint());
        model.watch(['colouring'], () => this.recolour());
        model.watch(['metric', 'search', 'threads'], () => model.choices.colouring === 'function' && this.recolour());
        new ResizeObserver(() => this.repaint()).observe(this.axis.ruler);
        byId('threads').addEventListener('pointerleave', hideTooltip);
        onFieldKey(inputById('thread-search'), 'Enter', () => {
            if (model.choices.threadSearch && this.threads.length > 0) model.pickThreads(this.threads);
            this.list.viewport.focus();
        });
    }

    listThreads() {
        const {profile, choices, now} = this.model;
        const {threads} = profile;
        const listed = this.model.listedThreads();
        const leftOut = listed.filter((id) => choices.threads.size > 0 && !choices.threads.has(id));
        const others = sumSamples(profile, leftOut, choices);
        const cpuNs = now.cpuByThread.map((ns, id) => ns + others.cpuByThread[id]);
        // Without states, wall time tells only whether a thread was there: any other difference is chance.
        const wall = now.wallByThread.map((ns, id) => ns + others.wallByThread[id])
            .map((ns) => (choices.states.size > 0 ? ns : Math.sign(ns)));
        const wanted = choices.threadSearch.trim().toLowerCase();
        this.threads = listed
            .filter((id) => `${threads[id].name} ${threads[id].tid || ''}`.toLowerCase().includes(wanted))
            .sort((a, b) => threads[b].involvement - threads[a].involvement
                || cpuNs[b] - cpuNs[a] || wall[b] - wall[a]);
        [this.cpuNs, this.mostCpuNs] = [cpuNs, cpuNs.reduce((a, b) => Math.max(a, b), 0)];
        const counts = wanted ? [this.threads.length, listed.length] : [listed.length];
        byId('thread-count').textContent = counts.map((count) => count.toLocaleString('en-US')).join(' of ');
        const hint = listed.length < threads.length ? ' Idle threads are left out.' : '';
        this.list.show(this.threads.length, (wanted ? 'No thread matches.' : 'No thread has samples.') + hint);
    }

    recolour() {
        const {colouring} = this.model.choices;
        this.showColouring(colouring);
        this.colouring = colouring === 'state' ? colourByState(this.model.profile) : colourByFunction(this.model);
        // The summary is the legend of the states.
        const kinds = colouring === 'state' ? [] : this.colouring.kinds;
        fill(byId('timeline-legend'), kinds.map(({name, colour, label}) => (label ? colouredName(label, colour)
            : element('span', {}, swatch(colour), name))));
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
        const {name, tid, process, involvement} = this.model.profile.threads[thread];
        const picked = this.model.choices.threads;
        const title = [`${name}, in ${process}`, meaningOf(name), involvement && 'The verdict is about it.'];
        const heading = element('span', {class: 'thread', title: title.filter(Boolean).join('\n')},
            element('i', {class: 'tick'}),
            element('span', {class: involvement && name ? 'name involved' : 'name'}, name),
            // A core has no names of threads.
            element('span', {class: involvement && !name ? 'involved' : 'faint'}, tid ? String(tid) : ''),
            timeFigure(this.cpuNs[thread], seconds(this.cpuNs[thread], this.mostCpuNs)));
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
        if (extend) this.model.pickThreads([...this.model.choices.threads, ...between]);
        else this.model.toggleThread(this.threads[index]);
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
            ...frames.slice(0, TOOLTIP_FRAMES).map((label) => functionName(labels[label])),
            more > 0 && element('span', {class: 'faint'}, `and ${counted(more, 'caller')}`),
        ]);
    }
}
