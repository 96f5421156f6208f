// Draws the rows of a flame graph that are in view.

import {resetCanvas} from './dom.js';
import {cutName} from './names.js';

/** @import {Label} from './profile.js' */
/** @import {Box, TreeNode} from './tree.js' */

export const FLAME_ROW_PX = 18;
const PADDING_PX = 4;
/** Darker than every box, and lighter than the dark theme. */
const MARK_COLOUR = '#0b66c2';
const BOX_INK = '#16191e';

/**
 * @typedef {object} BoxStyle
 * @property {(node: TreeNode) => Pick<Label, 'parts'>} label
 * @property {(node: TreeNode) => string} colour
 * @property {(node: TreeNode) => boolean} dimmed
 * @property {(node: TreeNode) => boolean} marked
 */

/**
 * Reads the sizes and the theme, and returns what paints.
 * @param {HTMLCanvasElement} canvas
 * @param {HTMLElement} viewport which scrolls
 * @param {Box[][]} rows
 * @param {BoxStyle} style
 */
export function flamePainter(canvas, {clientWidth, clientHeight, scrollTop}, rows, style) {
    const {fontFamily, color: ink} = getComputedStyle(canvas);
    return () => paint(canvas, {clientWidth, clientHeight, scrollTop, fontFamily, ink}, rows, style);
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {{clientWidth: number, clientHeight: number, scrollTop: number, fontFamily: string, ink: string}} view
 * @param {Box[][]} rows
 * @param {BoxStyle} style
 */
function paint(canvas, {clientWidth, clientHeight, scrollTop, fontFamily, ink}, rows, style) {
    const pen = resetCanvas(canvas, clientWidth, Math.min(clientHeight, rows.length * FLAME_ROW_PX));
    pen.font = `12px ${fontFamily}`;
    pen.textBaseline = 'middle';
    const characterPx = pen.measureText('m').width;
    const first = Math.floor(scrollTop / FLAME_ROW_PX);
    for (const row of rows.slice(first, first + clientHeight / FLAME_ROW_PX + 2)) {
        for (const {node, x, width} of row) {
            const y = node.depth * FLAME_ROW_PX - scrollTop;
            const dimmed = style.dimmed(node);
            const drawn = width > 3 ? width - 1 : width;
            pen.globalAlpha = dimmed ? 0.25 : 1;
            pen.fillStyle = style.colour(node);
            pen.fillRect(x, y, drawn, FLAME_ROW_PX - 1);
            pen.globalAlpha = dimmed ? 0.7 : 1;
            if (style.marked(node)) {
                pen.fillStyle = MARK_COLOUR;
                pen.fillRect(x, y, drawn, 3);
            }
            const room = Math.floor((width - 2 * PADDING_PX) / characterPx);
            if (room < 3) continue;
            pen.fillStyle = dimmed ? ink : BOX_INK;
            pen.fillText(cutName(style.label(node), room), x + PADDING_PX, y + FLAME_ROW_PX / 2, width - PADDING_PX);
        }
    }
}
