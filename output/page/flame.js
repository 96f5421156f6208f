// The flame graph: zooming, pointing and walking through it by keyboard.

import {byId, choice, element, fill, hideTooltip, onKeys, showTooltip, swatch} from './dom.js';
import {percent, ratio, signed} from './figures.js';
import {FLAME_ROW_PX, paintFlame} from './flame_painter.js';
import {FILTERS} from './model.js';
import {CallTree, layOutBoxes, timeOf} from './tree.js';

/** @import {Model} from './model.js' */
/** @import {Box, TreeNode} from './tree.js' */

/** @typedef {'top-down' | 'inverted'} Order */
/** @typedef {'before' | 'after'} Side */

export class FlameGraph {
    viewport = byId('flame');
    canvas = /** @type {HTMLCanvasElement} */ (byId('flame-canvas'));
    showOrder = choice('order', (/** @type {Order} */ order) => this.setOrder(order));
    showSide = choice('side', (/** @type {Side} */ side) => this.setSide(side));
    /** @type {Order} */
    order = 'top-down';
    /** @type {Side} which run of a comparison gives the widths */
    side = 'after';
    /** @type {Partial<Record<Order, CallTree>>} */
    trees = {};
    /** @type {Box[][]} */
    rows = [];
    /** @type {Record<Side, Float64Array>} */
    sums = {before: new Float64Array(), after: new Float64Array()};
    largestChange = 0;

    /** @param {Model} model */
    constructor(model) {
        this.model = model;
        this.zoomed = this.cursor = this.tree.root;
        model.watch(FILTERS, () => this.weigh());
        model.watch(['search', 'label'], () => this.paint());
        this.listenToPointer();
        this.listenToKeys();
        this.viewport.addEventListener('scroll', () => this.paint());
        new ResizeObserver(() => this.layOut()).observe(this.viewport);
        byId('zoom-out').addEventListener('click', () => this.zoom(this.tree.root));
        const {legend, paths: {starts}} = model.profile;
        const deepest = starts.reduce((most, start, path) => Math.max(most, (starts[path + 1] ?? 0) - start), 0);
        this.viewport.style.maxHeight = `${(deepest + 1) * FLAME_ROW_PX}px`;
        fill(byId('flame-legend'), legend.map(({name, colour}) => element('span', {}, swatch(colour), name)));
    }

    get tree() {
        return (this.trees[this.order] ??= new CallTree(this.model.profile, this.order === 'inverted'));
    }

    listenToPointer() {
        const nodeAt = (/** @type {MouseEvent} */ {offsetX, offsetY}) => {
            const row = this.rows[Math.floor((offsetY + this.viewport.scrollTop) / FLAME_ROW_PX)];
            return row?.find(({x, width}) => x <= offsetX && offsetX < x + width)?.node;
        };
        this.canvas.addEventListener('pointerleave', hideTooltip);
        this.canvas.addEventListener('pointermove', (event) => {
            const node = nodeAt(event);
            this.canvas.style.cursor = node ? 'pointer' : '';
            if (node) showTooltip(event, [element('b', {}, this.nameOf(node)), ...this.describe(node)]);
            else hideTooltip();
        });
        this.canvas.addEventListener('click', (event) => {
            const node = nodeAt(event);
            hideTooltip();
            if (node) this.open(node);
        });
    }

    listenToKeys() {
        const beside = (/** @type {number} */ step) => {
            const row = this.rows[this.cursor.depth];
            return row[row.findIndex(({node}) => node === this.cursor) + step]?.node;
        };
        const widestChild = () => {
            const children = this.rows[this.cursor.depth + 1]?.filter(({node}) => node.parent === this.cursor);
            return children?.sort((a, b) => b.width - a.width)[0]?.node;
        };
        onKeys(this.viewport, {
            ArrowUp: () => this.moveCursor(this.cursor.parent),
            ArrowDown: () => this.moveCursor(widestChild()),
            ArrowLeft: () => this.moveCursor(beside(-1)),
            ArrowRight: () => this.moveCursor(beside(1)),
            Enter: () => this.open(this.cursor),
            Backspace: () => this.zoom(this.zoomed.parent ?? this.zoomed),
        });
    }

    /** @param {Order} order */
    setOrder(order) {
        this.order = order;
        this.zoomed = this.cursor = this.tree.root;
        this.viewport.scrollTop = 0;
        this.weigh();
    }

    /** @param {Side} side */
    setSide(side) {
        this.side = side;
        this.layOut();
    }

    /** @param {TreeNode} node */
    open(node) {
        this.zoom(node);
        if (node.label >= 0) this.model.change({label: node.label});
    }

    /** @param {TreeNode} node */
    zoom(node) {
        this.zoomed = node;
        this.layOut();
        this.moveCursor(node);
    }

    /** @param {TreeNode | null | undefined} node */
    moveCursor(node) {
        if (!node) return;
        this.cursor = node;
        const top = node.depth * FLAME_ROW_PX;
        const {scrollTop, clientHeight} = this.viewport;
        this.viewport.scrollTop = Math.min(top, Math.max(scrollTop, top + FLAME_ROW_PX - clientHeight));
        this.showCursor();
    }

    weigh() {
        const {now, before} = this.model;
        this.sums.after = this.tree.runningSums(now.byPath);
        if (before) this.sums.before = this.tree.runningSums(before.byPath);
        this.layOut();
    }

    layOut() {
        const sums = this.sums[this.side];
        while (this.zoomed.parent && timeOf(this.zoomed, sums) === 0) this.zoomed = this.zoomed.parent;
        this.rows = layOutBoxes(this.tree, sums, this.zoomed, this.viewport.clientWidth);
        if (!this.rows[this.cursor.depth]?.some(({node}) => node === this.cursor)) this.cursor = this.zoomed;
        if (this.model.before) {
            const changes = this.rows.flat().map(({node}) => Math.abs(this.changeOf(node)));
            this.largestChange = changes.reduce((a, b) => Math.max(a, b));
        }
        byId('flame-rows').style.height = `${this.rows.length * FLAME_ROW_PX}px`;
        byId('zoom-out').hidden = !this.zoomed.parent;
        this.showOrder(this.order);
        this.showSide(this.side);
        this.showCursor();
        this.paint();
    }

    showCursor() {
        const {x, width} = /** @type {Box} */ (this.rows[this.cursor.depth].find(({node}) => node === this.cursor));
        const top = this.cursor.depth * FLAME_ROW_PX;
        byId('flame-cursor').style.cssText = `left: ${x}px; width: ${width}px; top: ${top}px`;
        const words = this.describe(this.cursor).filter(Boolean).join(' · ');
        fill(byId('flame-status'), [element('b', {}, this.nameOf(this.cursor)), ` ${words}`]);
    }

    paint() {
        const {found, choices} = this.model;
        paintFlame(this.canvas, this.viewport, this.rows, {
            name: (node) => this.nameOf(node),
            colour: (node) => this.colourOf(node),
            dimmed: ({label, depth}) => (found ? !found[label] : depth < this.zoomed.depth),
            marked: ({label}) => label >= 0 && label === choices.label,
        });
    }

    /** @param {TreeNode} node */
    changeOf(node) {
        return timeOf(node, this.sums.after) - timeOf(node, this.sums.before);
    }

    /** @param {TreeNode} node */
    nameOf({label}) {
        return label < 0 ? 'all' : this.model.profile.labels[label].name;
    }

    /** @param {TreeNode} node */
    colourOf(node) {
        const {comparison, labels, rootColour} = this.model.profile;
        if (!comparison) return node.label < 0 ? rootColour : labels[node.label].colour;
        const steps = (comparison.colours.length - 1) / 2;
        return comparison.colours[Math.round(steps * (1 + (this.changeOf(node) / this.largestChange || 0)))];
    }

    /** @param {TreeNode} node */
    describe(node) {
        const {spell} = this.model;
        const after = timeOf(node, this.sums.after);
        const module = this.model.profile.labels[node.label]?.module;
        if (!this.model.before) return [`${spell(after)}, ${percent(after, this.model.now.ns)}`, module];
        const before = timeOf(node, this.sums.before);
        const change = `${signed(after - before, spell)}, ${ratio(before, after)}`;
        return [`${spell(before)} → ${spell(after)}`, change, module];
    }
}
