// The call tree, without building one. Once the paths are sorted by their names, those that pass through a node
// are neighbours, so a node is a range and its time a difference of two running sums. Only drawn nodes take time.

import {firstWhere} from './sums.js';

/** @import {Profile} from './profile.js' */

/**
 * @typedef {object} TreeNode
 * @property {number} label -1 in the root
 * @property {number} depth
 * @property {number} low its paths are the sorted ones from here
 * @property {number} high up to here
 * @property {TreeNode | null} parent
 * @property {TreeNode[] | null} children once they have been asked for
 */

/** @typedef {{path: number, depth: number}} Place a node, by one of the paths through it */

export class CallTree {
    /**
     * @param {Profile} profile
     * @param {boolean} inverted a node's children are its callers
     */
    constructor({paths, labels}, inverted) {
        this.paths = paths;
        this.stride = inverted ? -1 : 1;
        const byName = [...labels.keys()].sort((a, b) => (labels[a].name < labels[b].name ? -1 : 1));
        this.ranks = new Uint32Array(labels.length);
        byName.forEach((label, rank) => (this.ranks[label] = rank));
        this.order = Uint32Array.from({length: paths.count}, (_, path) => path).sort((a, b) => this.compare(a, b));
        /** @type {TreeNode} */
        this.root = {label: -1, depth: 0, low: 0, high: paths.count, parent: null, children: null};
    }

    /**
     * -1 beyond the path's end.
     * @param {number} path
     * @param {number} level
     */
    labelAt(path, level) {
        const {starts, labels} = this.paths;
        if (level >= starts[path + 1] - starts[path]) return -1;
        return labels[this.stride > 0 ? starts[path] + level : starts[path + 1] - 1 - level];
    }

    /**
     * A path that ends comes after those that go on, so that exclusive time lies to the right.
     * @param {number} a
     * @param {number} b
     */
    compare(a, b) {
        for (let level = 0; ; level++) {
            const left = this.labelAt(a, level);
            const right = this.labelAt(b, level);
            if (left < 0 || right < 0) return right - left;
            if (left !== right) return this.ranks[left] - this.ranks[right];
        }
    }

    /** @param {TreeNode} parent */
    childrenOf(parent) {
        if (parent.children) return parent.children;
        parent.children = [];
        for (let low = parent.low; low < parent.high; ) {
            const label = this.labelAt(this.order[low], parent.depth);
            if (label < 0) break;
            const high = firstWhere(low, parent.high, (i) => this.labelAt(this.order[i], parent.depth) !== label);
            parent.children.push({label, depth: parent.depth + 1, low, high, parent, children: null});
            low = high;
        }
        return parent.children;
    }

    /**
     * @param {TreeNode} node
     * @returns {Place | null}
     */
    placeOf({low, depth}) {
        return depth > 0 ? {path: this.order[low], depth} : null;
    }

    /** @param {Place | null} place */
    nodeAt(place) {
        let node = this.root;
        while (place && node.depth < place.depth) {
            const wanted = this.labelAt(place.path, node.depth);
            const child = this.childrenOf(node).find(({label}) => label === wanted);
            if (!child) break;
            node = child;
        }
        return node;
    }

    /**
     * The node, and those below it through which the same paths pass. The root stands alone.
     * @param {TreeNode} first
     */
    chainFrom(first) {
        const chain = [first];
        while (first.parent) {
            const [child] = this.childrenOf(chain[chain.length - 1]);
            if (child?.high !== first.high) break;
            chain.push(child);
        }
        return chain;
    }

    /**
     * The time of the sorted paths before each: a node has sums[high] - sums[low].
     * @param {Float64Array} byPath
     */
    runningSums(byPath) {
        const sums = new Float64Array(this.order.length + 1);
        for (let i = 0; i < this.order.length; i++) sums[i + 1] = sums[i] + byPath[this.order[i]];
        return sums;
    }
}

/**
 * @param {TreeNode} node
 * @param {Float64Array} sums from runningSums()
 */
export function timeOf({low, high}, sums) {
    return sums[high] - sums[low];
}

/**
 * @typedef {object} Box
 * @property {TreeNode} node
 * @property {number} x
 * @property {number} width
 */

const NARROWEST_BOX_PX = 0.75;

/**
 * The boxes of a flame graph in which `zoomed` fills the width: by depth, then from the left.
 * @param {CallTree} tree
 * @param {Float64Array} sums
 * @param {TreeNode} zoomed
 * @param {number} width
 */
export function layOutBoxes(tree, sums, zoomed, width) {
    /** @type {Box[][]} */
    const rows = [];
    for (let /** @type {TreeNode | null} */ node = zoomed; node; node = node.parent) rows.push([{node, x: 0, width}]);
    rows.reverse();
    const scale = width / timeOf(zoomed, sums);
    for (;;) {
        const row = [];
        for (const parent of rows[rows.length - 1]) {
            for (const node of tree.childrenOf(parent.node)) {
                const size = timeOf(node, sums) * scale;
                const x = (sums[node.low] - sums[zoomed.low]) * scale;
                if (size >= NARROWEST_BOX_PX) row.push({node, x, width: size});
            }
        }
        if (row.length === 0) return rows;
        rows.push(row);
    }
}
