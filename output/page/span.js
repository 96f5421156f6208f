// The timeline's axis, and picking a span on it by dragging or typing.

import {byId, element, fill, inputById} from './dom.js';

/** @import {Model} from './model.js' */
/** @import {Span} from './sums.js' */

const NS_PER_MS = 1e6;
const SHORTEST_DRAG_PX = 3;
const TICK_SPACING_PX = 70;

export class TimeAxis {
    ruler = byId('ruler');
    fields = [inputById('from'), inputById('to')];

    /** @param {Model} model */
    constructor(model) {
        this.model = model;
        /** @type {Span} */
        this.whole = {fromNs: model.profile.fromNs, toNs: model.profile.toNs};
        this.listenToDrags(byId('timeline'));
        for (const field of this.fields) field.addEventListener('change', () => this.readFields());
        byId('zoom-span').addEventListener('click', () => {
            model.change({shownSpan: this.showsSpan() ? null : model.choices.span});
        });
        model.watch(['span', 'shownSpan'], () => this.render());
    }

    get shown() {
        return this.model.choices.shownSpan ?? this.whole;
    }

    showsSpan() {
        const {span, shownSpan} = this.model.choices;
        return span?.fromNs === shownSpan?.fromNs && span?.toNs === shownSpan?.toNs;
    }

    clear() {
        this.model.change({span: null, shownSpan: null});
    }

    /** @param {MouseEvent} pointer */
    timeAt({clientX}) {
        const {left, width} = this.ruler.getBoundingClientRect();
        const share = Math.max(0, Math.min(1, (clientX - left) / width));
        return this.shown.fromNs + share * (this.shown.toNs - this.shown.fromNs);
    }

    /** @param {number} ns */
    offsetOf(ns) {
        const {fromNs, toNs} = this.shown;
        return `${100 * Math.max(0, Math.min(1, (ns - fromNs) / (toNs - fromNs)))}%`;
    }

    /** @param {HTMLElement} area */
    listenToDrags(area) {
        /** @type {PointerEvent | null} */
        let start = null;
        let dragged = false;
        area.addEventListener('pointerdown', (event) => {
            // Not a thread's name, nor the list's scroll bar or the corner that resizes it.
            if (event.button !== 0 || !(/** @type {Element} */ (event.target).closest('canvas, #ruler'))) return;
            [start, dragged] = [event, false];
            area.setPointerCapture(event.pointerId);
        });
        area.addEventListener('pointermove', (event) => {
            dragged ||= start !== null && Math.abs(event.clientX - start.clientX) >= SHORTEST_DRAG_PX;
            if (start && dragged) this.pick(this.timeAt(start), this.timeAt(event), start);
        });
        area.addEventListener('pointerup', () => start && !dragged && this.clear());
        area.addEventListener('lostpointercapture', () => (start = null));
    }

    /**
     * In whole milliseconds, so that the span can be typed on the command line.
     * @param {number} oneNs
     * @param {number} otherNs
     * @param {unknown} [gesture]
     */
    pick(oneNs, otherNs, gesture) {
        const [fromMs, toMs] = [oneNs, otherNs].map((ns) => Math.round(ns / NS_PER_MS)).sort((a, b) => a - b);
        this.model.change({span: {fromNs: fromMs * NS_PER_MS, toNs: Math.max(toMs, fromMs + 1) * NS_PER_MS}}, gesture);
    }

    readFields() {
        const [from, to] = this.fields.map(({valueAsNumber}) => Math.max(0, valueAsNumber * 1e9));
        if (Number.isNaN(from) && Number.isNaN(to)) this.clear();
        else this.pick(from || this.whole.fromNs, to || this.whole.toNs + NS_PER_MS / 2);
    }

    render() {
        const {span, shownSpan} = this.model.choices;
        const {fromNs, toNs} = span ?? this.whole;
        // An open end stays empty. A field that is already right is left alone: the reader may be typing there.
        [fromNs > this.whole.fromNs && fromNs, toNs < this.whole.toNs && toNs].forEach((ns, index) => {
            const field = this.fields[index];
            field.placeholder = ((index ? this.whole.toNs : this.whole.fromNs) / 1e9).toFixed(3);
            if (ns === false || field.valueAsNumber !== ns / 1e9) field.value = ns ? (ns / 1e9).toFixed(3) : '';
        });
        byId('span').hidden = !span;
        byId('zoom-span').hidden = !span && !shownSpan;
        byId('span').style.cssText = `left: ${this.offsetOf(fromNs)}; right: calc(100% - ${this.offsetOf(toNs)})`;
        byId('zoom-span').textContent = span && !this.showsSpan() ? 'Zoom to span' : 'Whole run';
    }

    renderTicks() {
        const {fromNs, toNs} = this.shown;
        const least = Math.max(NS_PER_MS, ((toNs - fromNs) * TICK_SPACING_PX) / Math.max(1, this.ruler.clientWidth));
        const power = 10 ** Math.floor(Math.log10(least));
        const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
        const ticks = [];
        for (let ns = Math.ceil(fromNs / step) * step; ns < toNs - least / 2; ns += step) {
            ticks.push(element('span', {style: `left: ${this.offsetOf(ns)}`}, `${ns / 1e9}s`));
        }
        fill(this.ruler, ticks);
    }
}
