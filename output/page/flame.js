// The flame graph: zooming, pointing and walking through it by keyboard.

import {byId, choice, coalesced, element, fill, hideTooltip, onKeys, showTooltip, swatch} from './dom.js';
import {percent, ratio, signed} from './figures.js';
import {FLAME_ROW_PX, flamePainter} from './flame_painter.js';
import {FILTERS} from './model.js';
import {functionName, meaningOf} from './names.js';
import {CallTree, layOutBoxes, timeOf} from './tree.js';

/** @import {Choices, Model, Topic} from './model.js' */
/** @import {Box, TreeNode} from './tree.js' */

const ROOT_LABEL = {name: 'all', parts: ['', 'all', ''], module: ''};

export class FlameGraph {
    viewport = byId('flame');
    canvas = /** @type {HTMLCanvasElement} */ (byId('flame-canvas'));
    showOrder = choice('order', (/** @type {Choices['order']} */ order) => this.model.change({order, zoom: null}));
    showSide = choice('side', (/** @type {Choices['side']} */ side) => this.model.change({side}));
    /** @type {Partial<Record<Choices['order'], CallTree>>} */
    trees = {};
    /** @type {Box[][]} */
    rows = [];
    widthPx = this.viewport.clientWidth;
    /** @type {Record<Choices['side'], Float64Array>} without a comparison, all are the same */
    sums = {both: new Float64Array(), before: new Float64Array(), after: new Float64Array()};
    /** @type {Map<TreeNode, number>} the boxes whose change is real, and the step of each one's colour */
    steps = new Map();
    paint = coalesced(() => this.painter());

    /** @param {Model} model */
    constructor(model) {
        this.model = model;
        this.zoomed = this.cursor = this.tree.root;
        const {legend, paths: {starts}} = model.profile;
        const deepest = starts.reduce((most, start, path) => Math.max(most, (starts[path + 1] ?? 0) - start), 0);
        this.viewport.style.maxHeight = `${(deepest + 1) * FLAME_ROW_PX}px`;
        model.watch([...FILTERS, 'order', 'side', 'zoom'], (changed) => this.update(changed));
        model.watch(['search'], () => this.revealMatch());
        model.watch(['search', 'shownLabel'], () => this.paint());
        this.listenToPointer();
        this.listenToKeys();
        this.viewport.addEventListener('scroll', () => this.paint());
        new ResizeObserver(() => {
            this.widthPx = this.viewport.clientWidth;
            this.layOut();
        }).observe(this.viewport);
        byId('zoom-out').addEventListener('click', () => model.change({zoom: null}));
        fill(byId('flame-legend'), legend.map(({name, colour}) => element('span', {}, swatch(colour), name)));
    }

    get tree() {
        const {profile, choices: {order}} = this.model;
        return (this.trees[order] ??= new CallTree(profile, order === 'inverted'));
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
            if (!node) return hideTooltip();
            const {name, module} = this.labelOf(node);
            showTooltip(event, [element('b', {}, name), ...this.figuresOf(node), module, meaningOf(name)]);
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
            Backspace: () => this.model.change({zoom: this.tree.placeOf(this.zoomed.parent ?? this.zoomed)}),
        });
    }

    /** @param {TreeNode} node */
    open(node) {
        this.model.change({zoom: this.tree.placeOf(node), ...(node.parent && {label: node.label, trail: []})});
    }

    /** @param {Topic[]} changed */
    update(changed) {
        if ([...FILTERS, 'order'].some((topic) => changed.includes(/** @type {Topic} */ (topic)))) this.weigh();
        this.layOut();
        if (changed.includes('zoom') || changed.includes('order')) this.moveCursor(this.zoomed);
        this.showOrder(this.model.choices.order);
        this.showSide(this.model.choices.side);
    }

    /** Goes to the widest box that matches the search, and brings one that is out of view to the middle. */
    revealMatch() {
        const {found} = this.model;
        if (!found) return;
        let widest;
        for (const row of this.rows) {
            for (const box of row) if (found[box.node.label] && box.width > (widest?.width ?? 0)) widest = box;
        }
        if (!widest) return;
        const {scrollTop, clientHeight} = this.viewport;
        const top = widest.node.depth * FLAME_ROW_PX;
        if (top < scrollTop || top >= scrollTop + clientHeight) this.viewport.scrollTop = top - clientHeight / 2;
        this.moveCursor(widest.node);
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
        const {tree, model: {now, before, choices}} = this;
        const after = tree.runningSums(now.byPath);
        const earlier = before ? tree.runningSums(before.byPath) : after;
        this.sums = {after, before: earlier, both: before ? after.map((ns, i) => ns + earlier[i]) : after};
        this.steps.clear();
        for (const [path, depth, step] of this.model.realChanges()?.[choices.order] ?? []) {
            for (const node of tree.chainFrom(tree.nodeAt({path, depth}))) this.steps.set(node, step);
        }
    }

    layOut() {
        const {side, zoom} = this.model.choices;
        const sums = this.sums[side];
        this.zoomed = this.tree.nodeAt(zoom);
        while (this.zoomed.parent && timeOf(this.zoomed, sums) === 0) this.zoomed = this.zoomed.parent;
        this.rows = layOutBoxes(this.tree, sums, this.zoomed, this.widthPx);
        if (!this.rows[this.cursor.depth]?.some(({node}) => node === this.cursor)) this.cursor = this.zoomed;
        byId('flame-rows').style.height = `${this.rows.length * FLAME_ROW_PX}px`;
        byId('zoom-out').hidden = !this.zoomed.parent;
        this.showCursor();
        this.paint();
    }

    showCursor() {
        const {x, width} = /** @type {Box} */ (this.rows[this.cursor.depth].find(({node}) => node === this.cursor));
        const top = this.cursor.depth * FLAME_ROW_PX;
        byId('flame-cursor').style.cssText = `left: ${x}px; width: ${width}px; top: ${top}px`;
        const label = this.labelOf(this.cursor);
        fill(byId('flame-status'), [functionName(label), element('span', {}, this.figuresOf(this.cursor).join(' · '))]);
    }

    painter() {
        const {found, shownLabel} = this.model;
        return flamePainter(this.canvas, this.viewport, this.rows, {
            label: (node) => this.labelOf(node),
            colour: (node) => this.colourOf(node),
            dimmed: ({label, depth}) => (found ? !found[label] : depth < this.zoomed.depth),
            marked: ({label}) => label >= 0 && label === shownLabel,
        });
    }

    /** @param {TreeNode} node */
    labelOf({label}) {
        return label < 0 ? ROOT_LABEL : this.model.profile.labels[label];
    }

    /** @param {TreeNode} node */
    colourOf(node) {
        const {comparison, labels, rootColour} = this.model.profile;
        if (!comparison) return node.label < 0 ? rootColour : labels[node.label].colour;
        return comparison.colours[(comparison.colours.length - 1) / 2 + (this.steps.get(node) ?? 0)];
    }

    /** @param {TreeNode} node */
    figuresOf(node) {
        const {spell} = this.model;
        const after = timeOf(node, this.sums.after);
        if (!this.model.before) return [`${spell(after)}, ${percent(after, this.model.now.ns)}`];
        const before = timeOf(node, this.sums.before);
        const change = [signed(after - before, spell), ratio(before, after), !this.steps.has(node) && 'no real change'];
        return [`${spell(before)} → ${spell(after)}`, change.filter(Boolean).join(', ')];
    }
}
