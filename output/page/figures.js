// Numbers, spelled as output/figures.c spells them for the terminal.

import {element} from './dom.js';

/** @param {number} ns */
export function seconds(ns) {
    const size = Math.abs(ns / 1e9);
    let decimals = 2;
    if (size >= 99.995) decimals = size < 999.95 ? 1 : 0;
    else if (size > 0 && size < 0.0995) decimals = 3;
    return `${(ns / 1e9).toFixed(decimals)}s`;
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function percent(part, whole) {
    if (part <= 0 || whole <= 0) return '0%';
    const share = (100 * part) / whole;
    if (share < 0.05) return '<0.1%';
    return part >= whole ? `${share.toFixed(0)}%` : `${Math.min(share, 99.9).toFixed(1)}%`;
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
    return `${count.toLocaleString('en-US')} ${noun}${count === 1 ? '' : 's'}`;
}

/** @param {number} ns */
export function signedSeconds(ns) {
    return (ns > 0 ? '+' : '') + seconds(ns);
}

/**
 * @param {number} before
 * @param {number} after
 */
export function ratio(before, after) {
    if (before === 0) return after === 0 ? '' : 'new';
    return after === 0 ? 'gone' : `${(after / before).toFixed(2)}×`;
}

/**
 * A time, which keeps its exact value.
 * @param {number} ns
 */
export function timeFigure(ns, spell = seconds) {
    return element('data', {value: ns, class: ns ? 'figure' : 'figure faint'}, ns ? spell(ns) : '-');
}

/**
 * A time and its share, over a bar of that length.
 * @param {number} ns
 * @param {number} totalNs
 */
export function shareFigure(ns, totalNs) {
    const share = element('span', {class: 'figure faint'}, ns > 0 && percent(ns, totalNs));
    return element('span', {class: 'share', style: `--share: ${ns / totalNs || 0}`}, timeFigure(ns), share);
}

/**
 * The difference of two times, and their ratio.
 * @param {number} before
 * @param {number} after
 * @param {boolean} stressed
 */
export function changeFigure(before, after, stressed) {
    const direction = after > before ? 'grown' : 'shrunk';
    return element('span', {class: `share ${stressed ? direction : 'faint'}`},
        timeFigure(after - before, signedSeconds), element('span', {class: 'figure'}, ratio(before, after)));
}
